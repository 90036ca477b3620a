"""Errors, atomic files, validation, seeding, progress and parallel execution."""
