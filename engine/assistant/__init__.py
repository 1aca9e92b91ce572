"""The assistant: chat, its tools, and learning from a failure."""
