"""Running code that a model, or a pack, wrote."""
