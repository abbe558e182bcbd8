"""Make the README the landing page, and build the sidebar without directives in the Markdown."""

import shutil

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata


def format_toctree(entries: list[str], option: str) -> str:
    return "\n".join(["\n\n```{toctree}", ":hidden:", option, "", *entries, "```\n"])


def append_toctrees(app: Sphinx, document_name: str, source: list[str]) -> None:
    if document_name == app.config.root_doc:
        for caption, entries in app.config.sidebar_sections.items():
            source[0] += format_toctree(entries, f":caption: {caption}")
    elif document_name == "tutorials/README":
        source[0] += format_toctree(["*"], ":glob:")


def copy_root_page_to_index(app: Sphinx, error: Exception | None) -> None:
    """Write index.html, which web servers return for the site's root URL."""
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_config_value("sidebar_sections", {}, "env")
    app.connect("source-read", append_toctrees)
    app.connect("build-finished", copy_root_page_to_index)
    return {"parallel_read_safe": True}
