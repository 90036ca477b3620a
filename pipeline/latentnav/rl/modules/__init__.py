"""Network and geometry modules that the world models share."""
