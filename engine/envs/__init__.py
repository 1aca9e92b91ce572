"""Environments and graders. They own the loop, and never see MLX or token ids."""
