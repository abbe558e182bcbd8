"""Sphinx configuration. Build from the repository root: sphinx-build -W -c docs . build/site

The source directory is the repository root, so a relative link has the same target on GitHub and
in the site.
"""

import logging
import sys
from pathlib import Path

import pgm_treeising

sys.path.append(str(Path(__file__).parent / "_extensions"))
logging.basicConfig()  # otherwise a dependency of the theme sets the root logger's level to INFO

project = "pgm_treeising"
release = pgm_treeising.__version__
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "api_reference",
    "landing_page",
    "mathml",
    "typography",
]

root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/api/*.rst", "tutorials/*.md", "tutorials/*.ipynb"]
exclude_patterns = [".*", "build"]

# {caption: documents}. A document that is missing here fails the build.
sidebar_sections = {
    "Getting started": ["tutorials/README"],
    "User guide": [
        "docs/models",
        "docs/tables",
        "docs/learning",
        "docs/mixtures",
        "docs/missing-values",
        "docs/categorical",
        "docs/analysis",
        "docs/comparing",
        "docs/guarantees",
        "docs/adapters",
        "docs/deployment",
    ],
    "Reference": ["docs/api", "docs/limits", "docs/file-format", "CHANGELOG"],
    "Background": ["docs/performance", "docs/mathematics", "docs/paper"],
    "Development": ["docs/architecture", "CONTRIBUTING"],
}

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes only: quoted values such as "auto" are Python strings
nb_execution_mode = "off"  # the tests run the notebooks; the site shows their saved outputs
nb_merge_streams = True

default_role = "py:obj"  # `name` in a docstring links to that name's page
autodoc_typehints = "none"  # the docstrings give the types
autosummary_generate = False  # api_reference writes the pages
napoleon_google_docstring = False
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_math_renderer = "mathml"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
