"""The work. Never imports Qt or the app."""
