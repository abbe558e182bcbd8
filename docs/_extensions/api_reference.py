"""Write a page for each name in `__all__`, and link the manual to those pages.

docs/api.md assigns the names to sections. The page of a name that it omits is in no toctree, which
fails the build.
"""

import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.typing import ExtensionMetadata

import pgm_treeising_adapters

PACKAGE = "pgm_treeising"
INDEX_DOCUMENT = "docs/api"  # also the directory of the generated pages
NAME_LIST_PATTERN = re.compile(r"(?:^- `[\w.]+`\n)+", re.MULTILINE)
# PyMC calls these members to implement its own functions. Users do not call them.
PYMC_CALLBACKS = {"logp", "rv_op", "rv_type", "support_point"}


def collect_exports(module_name: str) -> dict[str, Any]:
    """Return {qualified name: object} for `__all__`, including that of each exported module."""
    module = importlib.import_module(module_name)
    exports = {}
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            for member in value.__all__:
                exports[f"{module_name}.{name}.{member}"] = getattr(value, member)
        else:
            exports[f"{module_name}.{name}"] = value
    return exports


@functools.cache
def collect_public_objects() -> dict[str, Any]:
    objects = collect_exports(PACKAGE) | collect_exports(f"{PACKAGE}.plot")
    for adapter in pkgutil.iter_modules(pgm_treeising_adapters.__path__):
        if not adapter.name.startswith("_"):
            objects |= collect_exports(f"{pgm_treeising_adapters.__name__}.{adapter.name}")
    return objects


def list_members(cls: type) -> list[str]:
    """Return the public methods and properties that this project defines for `cls`."""
    names = set()
    for base in cls.__mro__:
        for name, value in vars(base).items():
            function = value.fget if isinstance(value, property) else value
            function = getattr(function, "func", function)  # functools.cached_property
            is_defined_here = str(getattr(function, "__module__", "")).startswith(PACKAGE)
            if is_defined_here and not name.startswith("_"):
                names.add(name)
    return sorted(names - PYMC_CALLBACKS)


def shorten_name(qualified_name: str) -> str:
    return qualified_name.partition(".")[2]


def format_page(qualified_name: str, value: Any) -> str:
    package, _, short_name = qualified_name.partition(".")
    # `fano` and `markov` are attributes of the package, and cannot be imported by their path.
    is_attribute_path = short_name.partition(".")[0] in importlib.import_module(PACKAGE).__all__
    module_name, _, name = qualified_name.rpartition(".")
    if is_attribute_path:
        module_name = package
        name = short_name
    lines = [short_name, "=" * len(short_name), "", f".. currentmodule:: {module_name}", ""]
    if not inspect.isclass(value):
        return "\n".join([*lines, f".. autofunction:: {module_name}::{name}", ""])
    lines += [f".. autoclass:: {module_name}::{name}", ""]
    if members := list_members(value):
        lines += ["Methods and properties", "-" * 22, ""]
        lines += [".. autosummary::", "   :signatures: none", ""]
        lines += [f"   ~{name}.{member}" for member in members]
        for member in members:
            directive = "automethod" if callable(getattr(value, member)) else "autoproperty"
            lines += ["", f".. {directive}:: {module_name}::{name}.{member}"]
    return "\n".join([*lines, ""])


def write_pages(app: Sphinx) -> None:
    directory = Path(app.srcdir, INDEX_DOCUMENT)
    directory.mkdir(exist_ok=True)
    for path in directory.glob("*.rst"):
        path.unlink()
    for qualified_name, value in collect_public_objects().items():
        page = format_page(qualified_name, value)
        (directory / f"{qualified_name}.rst").write_text(page, encoding="utf-8")


def format_summary_table(name_list: re.Match[str]) -> str:
    names = re.findall(r"`(.+)`", name_list[0])
    package, _, _ = names[0].partition(".")
    lines = ["```{eval-rst}", f".. currentmodule:: {package}", "", ".. autosummary::"]
    lines += ["   :toctree: api", "   :signatures: none", ""]
    lines += [f"   {shorten_name(name)}" for name in names]
    return "\n".join([*lines, "```\n"])


def expand_name_lists(app: Sphinx, document_name: str, source: list[str]) -> None:
    if document_name == INDEX_DOCUMENT:
        source[0] = NAME_LIST_PATTERN.sub(format_summary_table, source[0])


@functools.cache
def build_link_targets() -> dict[str, str]:
    """Return {name as the manual writes it: qualified name}."""
    targets = {}
    for qualified_name, value in collect_public_objects().items():
        targets[qualified_name] = qualified_name
        targets[shorten_name(qualified_name)] = qualified_name
        if inspect.isclass(value):
            targets.setdefault(value.__name__, qualified_name)  # the package precedes the adapters
            for member in list_members(value):
                targets.setdefault(f"{value.__name__}.{member}", f"{qualified_name}.{member}")
    return targets


def link_inline_code(app: Sphinx, doctree: nodes.document) -> None:
    """Turn each `name` or `name(...)` of a public object in the manual into a link."""
    if app.env.docname.startswith(INDEX_DOCUMENT):
        return
    for literal in list(doctree.findall(nodes.literal)):
        target = build_link_targets().get(literal.astext().partition("(")[0])
        if target and isinstance(literal.parent, nodes.paragraph):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            literal.replace_self(link)
            link.append(literal)


def disable_suffix_search(app: Sphinx, doctree: nodes.document) -> None:
    """Match types by exact name. By suffix, `TreeIsing` also matches the PyMC distribution."""
    for reference in doctree.findall(addnodes.pending_xref):
        reference.attributes.pop("refspecific", None)


def resolve_short_name(
    app: Sphinx, env: BuildEnvironment, node: addnodes.pending_xref, content: nodes.Element
) -> nodes.reference | None:
    """Resolve a docstring's reference to a public object of another module."""
    target = build_link_targets().get(node["reftarget"])
    if target is None:
        return None
    domain = env.domains.python_domain
    return domain.resolve_xref(env, node["refdoc"], app.builder, "obj", target, node, content)


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", expand_name_lists)
    app.connect("doctree-read", link_inline_code)
    app.connect("doctree-read", disable_suffix_search)
    app.connect("missing-reference", resolve_short_name)
    return {"parallel_read_safe": True}
