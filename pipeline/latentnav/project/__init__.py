"""A project's settings, DVC stages, bundle and datasets."""
