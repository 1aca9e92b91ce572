"""Where the server listens by default. Apart from the rest, which is slow to import."""

HOST, PORT = "127.0.0.1", 7600
