"""Leaderboards: stored results as tables, statistics, figures and a page. Nothing is refitted."""
