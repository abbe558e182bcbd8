"""``python -m pgm_treeising.precompile``: compile every kernel into the disk cache."""
