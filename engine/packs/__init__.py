"""Packs: the format, recipes and the audit."""
