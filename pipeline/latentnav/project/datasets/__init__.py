"""Finds and inspects a project's stores, at any revision."""
