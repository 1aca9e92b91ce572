"""What recipes run: each builder gives a corpus and three splits."""
