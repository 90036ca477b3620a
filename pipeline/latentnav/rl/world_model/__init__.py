"""The world models and their losses."""
