"""Typeset the plain-text conventions that the sources need for `help()` and doctest."""

import re

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

# The exponent in L^(k) or 2^n, or the index of a one-letter symbol, as in x_u or θ_uv.
SCRIPT_PATTERN = re.compile(r"(\^\([^()]+\)|\^\w+|(?<=\b\w)_[^\W_]{1,2}\b)")
SCRIPT_NODE_TYPES = {"^": nodes.superscript, "_": nodes.subscript}
PROSE_NODE_TYPES = {nodes.paragraph, nodes.title, nodes.inline}


def typeset_scripts(app: Sphinx, doctree: nodes.document) -> None:
    """Convert the `^` and `_` notation in prose to superscripts and subscripts."""
    for text in list(doctree.findall(nodes.Text)):
        if type(text.parent) not in PROSE_NODE_TYPES:
            continue
        prefix, *parts = SCRIPT_PATTERN.split(text)
        replacements = [nodes.Text(prefix)]
        for script, suffix in zip(parts[::2], parts[1::2]):
            node_type = SCRIPT_NODE_TYPES[script[0]]
            replacements += [node_type(text=script[1:]), nodes.Text(suffix)]
        if parts:
            text.parent.replace(text, replacements)


def strip_trailing_blank_lines(app: Sphinx, doctree: nodes.document) -> None:
    """Remove the blank line that doctest needs before the closing fence of a code block."""
    for block in doctree.findall(nodes.literal_block):
        if block.rawsource.startswith(">>>"):
            block.rawsource = block.rawsource.rstrip()
            block[:] = [nodes.Text(block.rawsource)]


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("doctree-read", typeset_scripts)
    app.connect("doctree-read", strip_trailing_blank_lines)
    return {"parallel_read_safe": True}
