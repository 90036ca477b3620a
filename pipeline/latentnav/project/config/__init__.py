"""Reads, validates and edits params.yaml."""
