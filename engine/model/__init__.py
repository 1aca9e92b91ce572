"""The only importer of MLX. Whatever touches an array runs on the model thread."""

from engine.model.process import prepare

prepare()
