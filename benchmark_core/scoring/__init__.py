"""Scoring: pure functions on arrays, which know nothing of files, plugins or commands."""
