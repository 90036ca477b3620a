"""The default world model: an RSSM combined with geometry (`kind: surroundings`)."""
