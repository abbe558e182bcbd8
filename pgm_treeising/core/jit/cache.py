"""The disk cache of machine code.

It differs from numba's in three ways. It is also read where it is not writable. It remains valid
if it or the package is moved. It has one file per signature and no index, so concurrent processes
cannot overwrite each other's entries.
"""

import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize
from numba.misc.appdirs import AppDirs

_CORE_DIRECTORY = Path(__file__).parents[1]
# numba checks only a kernel's own file for changes, although it may call kernels in other files.
_CORE_FILES = sorted(_CORE_DIRECTORY.rglob("*.py"))
SOURCE_CHECKSUM = zlib.crc32(b"".join(file.read_bytes() for file in _CORE_FILES))

_SUBDIRECTORY_NAME = "pgm_treeising"
_USER_DIRECTORY = Path(AppDirs("numba", appauthor=False).user_cache_dir, _SUBDIRECTORY_NAME)
_ABI_FLAGS = getattr(sys, "abiflags", "")  # "t" in a free-threaded build
_DIGEST_LENGTH = 20  # hexadecimal digits; Windows limits the length of a path


class _Locator(caching.InTreeCacheLocator):
    """Selects ``NUMBA_CACHE_DIR`` or else the package's directory, even if it is read-only."""

    def get_cache_path(self) -> str:
        if config.CACHE_DIR:  # type: ignore[attr-defined]
            return os.path.join(config.CACHE_DIR, _SUBDIRECTORY_NAME)  # type: ignore[attr-defined]
        return str(_CORE_DIRECTORY / "__pycache__")

    def ensure_cache_path(self) -> None:
        """Do nothing, because the directory is created by the first write."""


class _CacheImplementation(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _EntryFiles:
    """The entries of one function, each in the first of two directories that could be written."""

    def __init__(self, directory: str, function: Callable[..., Any]) -> None:
        self.directories = (Path(directory), _USER_DIRECTORY)
        self._function = function

    def list_paths(self, key: Any) -> list[Path]:
        """Return the candidate paths for ``key``, which holds the signature and the processor."""
        versions = (SOURCE_CHECKSUM, numba.__version__, sys.version_info[:2], _ABI_FLAGS)
        identity = (self._function.__module__, key, versions)
        digest = sha256(repr(identity).encode()).hexdigest()[:_DIGEST_LENGTH]
        file_name = f"{self._function.__name__}-{digest}.nbc"
        return [directory / file_name for directory in self.directories]

    def load(self, key: Any) -> Any:
        """Return the entry for ``key``, or None if there is none."""
        for path in self.list_paths(key):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return pickle.loads(path.read_bytes())
        return None

    def save(self, key: Any, entry: Any) -> None:
        """Store ``entry``. If no directory is writable, or the disk is full, do nothing."""
        content = serialize.dumps(entry)
        for path in self.list_paths(key):
            with suppress(OSError):
                _write_atomically(path, content)
                return


def _write_atomically(path: Path, content: bytes) -> None:
    # `tempfile` would create a file that other users cannot read.
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


class KernelCache(caching.FunctionCache):
    """numba's function cache, with this module's storage."""

    _impl_class = _CacheImplementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _EntryFiles(self.cache_path, function)

    def find_entry(self, signature: Any, target_context: Any) -> Path | None:
        """Return the file with the code of ``signature`` for this processor, or None."""
        key = self._index_key(signature, target_context.codegen())
        paths = self._cache_file.list_paths(key)
        return next((path for path in paths if os.access(path, os.R_OK)), None)
