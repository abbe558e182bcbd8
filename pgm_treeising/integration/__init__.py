"""Entry points for ``pgm_treeising_adapters``. They are not part of the public API.

An adapter holds the conventions of its host library. Whatever needs the internals of
``pgm_treeising`` is a function here, so that the internals can change without the adapters.
"""
