"""The package's imports, public API documentation and installation."""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import pytest

import pgm_treeising
from examples import ROOT, run_python
from pgm_treeising import PairCounts, TreeIsing, TreeMixture, fano, markov, plot
from pgm_treeising_adapters import dask, pgmpy, pymc, sklearn

PUBLIC_MODULES = (pgm_treeising, fano, markov, plot, dask, pgmpy, pymc, sklearn)
IMPORT_PATTERN = re.compile(r"^ *(?:from (?=\S+ import)|import )(\w+)", re.MULTILINE)
# PyMC calls these methods to implement pm.logp and initial points. Users do not call them.
HOST_CALLBACKS = {
    "pgm_treeising_adapters.pymc.TreeIsing.logp",
    "pgm_treeising_adapters.pymc.TreeIsing.support_point",
}


def collect_exports():
    """Return {qualified name: object} for the functions and classes in each `__all__`."""
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in PUBLIC_MODULES
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name))
    }


def collect_public_members(cls):
    return {
        f"{cls.__module__}.{cls.__name__}.{name}": getattr(cls, name)
        for name in dir(cls)
        if not name.startswith("_")
    }


def collect_public_callables():
    """Return the exports and their methods, except inherited ones and `HOST_CALLBACKS`."""
    callables = collect_exports()
    for cls in filter(inspect.isclass, collect_exports().values()):
        for name, member in collect_public_members(cls).items():
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            if is_method and member.__module__.startswith("pgm_treeising"):
                callables[name] = member
    return {name: value for name, value in callables.items() if name not in HOST_CALLBACKS}


def get_parameter_names(value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return set()  # the constructor is built in, and has no signature
    return set(inspect.signature(value).parameters) - {"self"}


def parse_sections(docstring):
    """Return {title: body} for the sections of a numpydoc docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.cleandoc(docstring), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2]))


def parse_parameter_names(section):
    """Return the names in the unindented "a, b : type" lines of a Parameters section."""
    name_lists = re.findall(r"^([\w*][\w*, ]*?)(?: :.*)?$", section, flags=re.MULTILINE)
    return {name.strip("* ") for name_list in name_lists for name in name_list.split(",")}


PUBLIC_CALLABLES = collect_public_callables()


def test_api_page_lists_each_export_once():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed_names = re.findall(r"^- `([\w.]+)`$", page, flags=re.MULTILINE)
    # The package exports `fano` and `markov` from its `theory` subpackage.
    exported_names = [name.replace(".theory.", ".") for name in collect_exports()]
    assert sorted(listed_names) == sorted(exported_names)


@pytest.mark.parametrize("cls", [TreeIsing, TreeMixture, PairCounts])
def test_public_member_docstring_has_example(cls):
    for qualified_name, member in collect_public_members(cls).items():
        assert ">>>" in member.__doc__, qualified_name


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_public_docstring_has_examples_section(name):
    sections = parse_sections(PUBLIC_CALLABLES[name].__doc__ or "")
    assert ">>>" in sections.get("Examples", "")


@pytest.mark.parametrize(
    "name", [name for name, value in PUBLIC_CALLABLES.items() if get_parameter_names(value)]
)
def test_public_docstring_names_each_parameter_in_parameters_section(name):
    value = PUBLIC_CALLABLES[name]
    sections = parse_sections(value.__doc__ or "")
    assert get_parameter_names(value) <= parse_parameter_names(sections.get("Parameters", ""))


# These packages reassign their classes' __module__, so --doctest-modules skips the methods.
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, value in PUBLIC_CALLABLES.items()
        if name.startswith((pgmpy.__name__, sklearn.__name__)) and inspect.isfunction(value)
    ],
)
def test_public_adapter_method_example_runs_in_empty_namespace(name):
    docstring = PUBLIC_CALLABLES[name].__doc__
    test = doctest.DocTestParser().get_doctest(docstring, {}, name, filename=None, lineno=0)
    result = doctest.DocTestRunner(verbose=False).run(test)
    assert result.attempted
    assert not result.failed


def test_metadata_declares_every_imported_library():
    requirements = metadata.requires("pgm_treeising")
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    imported = set()
    for path in [*ROOT.glob("pgm_treeising/**/*.py"), *ROOT.glob("adapters/**/*.py")]:
        imported.update(IMPORT_PATTERN.findall(path.read_text(encoding="utf-8")))
    third_party = imported - sys.stdlib_module_names - {"pgm_treeising", "sklearn"}
    assert "numba" in third_party
    assert third_party | {"scikit-learn"} <= declared


def test_version_equals_installed_metadata():
    assert pgm_treeising.__version__ == metadata.version("pgm_treeising")


def test_import_and_fit_do_not_load_slow_libraries():
    loaded_modules = run_python("""
        import sys
        from pgm_treeising import chow_liu
        chow_liu([[0, 1], [1, 0]]).posteriors([[0, None]])
        print(*sys.modules)
    """).split()
    assert "numba" in loaded_modules
    assert not {"pgmpy", "matplotlib", "sklearn", "networkx"} & set(loaded_modules)


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [
        ("pgm_treeising.plot", "matplotlib", "plot"),
        ("pgm_treeising_adapters.pymc", "pymc", "pymc"),
        ("pgm_treeising_adapters.dask", "dask", "dask"),
    ],
)
def test_import_without_extra_raises_with_install_command(monkeypatch, module, library, extra):
    monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install "\.\[{extra}\]"'):
        __import__(module)


@pytest.mark.slow
def test_readme_runs_from_installed_wheel_without_writable_cache(tmp_path):
    site_directory = tmp_path / "site"
    pip_install = [sys.executable, "-m", "pip", "install"]
    pip_options = ["--quiet", "--no-deps", "--no-compile", "--no-build-isolation"]
    subprocess.run([*pip_install, *pip_options, "--target", site_directory, ROOT], check=True)
    # An administrator ignores permissions, so each cache directory is replaced by a regular file.
    regular_file = tmp_path / "a file"
    regular_file.touch()
    for init_path in site_directory.glob("pgm_treeising/core/**/__init__.py"):
        shutil.copy(regular_file, init_path.with_name("__pycache__"))
    cache_paths = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(regular_file))
    environment = os.environ | cache_paths | {"PYTHONPATH": str(site_directory)}
    script = f"""
        import doctest, pgm_treeising, pgm_treeising_adapters
        result = doctest.testfile({str(ROOT / "README.md")!r}, False, encoding="utf-8")
        assert result.attempted and not result.failed
        print(pgm_treeising.__file__, pgm_treeising_adapters.__file__, sep="\\n")
    """
    module_paths = run_python(script, cwd=tmp_path, env=environment).splitlines()
    assert [path.startswith(str(site_directory)) for path in module_paths] == [True, True]
