"""Harbor's task format, which Hone reads itself, and the optional Harbor program."""
