"""Convert formulas to MathML at build time, so that viewing them needs no script or network."""

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.typing import ExtensionMetadata
from sphinx.writers.html5 import HTML5Translator

logger = logging.getLogger(__name__)


def visit_formula(translator: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    is_block = isinstance(node, nodes.math_block)
    try:
        markup = LatexToMathML().convert_with_local_state(node.astext(), displaystyle=is_block)
    except LatexError as error:
        logger.warning("Cannot convert formula %r: %s", node.astext(), error, location=node)
    else:
        translator.body.append(markup)
    raise nodes.SkipNode


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_html_math_renderer("mathml", (visit_formula, None), (visit_formula, None))
    return {"parallel_read_safe": True}
