"""The ways in: the window and the command line. No logic of their own."""
