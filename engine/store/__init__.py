"""Runs, metrics and episodes in SQLite."""
