"""Atomic writing and validated reading of JSON model files with a checksum."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path

from ..distributions import MixtureDistribution
from .formats import PAYLOAD_KEYS, Document, deserialize_model

FORMAT_NAME = "pgm_treeising"

# For each file suffix, the prefix of the reader and writer classes in pgmpy.readwrite.
_PGMPY_FORMATS = {".bif": "BIF", ".xmlbif": "XMLBIF", ".xdsl": "XDSL", ".net": "NET", ".uai": "UAI"}


def save(document: Document, path: str | os.PathLike[str]) -> None:
    """Write ``document`` to ``path`` as JSON. On failure, an existing file is unchanged."""
    pgmpy_format = _get_pgmpy_format(path)
    if pgmpy_format is not None:
        raise ValueError(
            f"save writes JSON, but {path} has the suffix of a {pgmpy_format} file. For that "
            f"format, pass model.to_bayesian_network() to pgmpy.readwrite.{pgmpy_format}Writer."
        )
    target_path = Path(path).expanduser().resolve()
    if not target_path.parent.is_dir():
        raise FileNotFoundError(
            f"cannot save to {path}: the directory {target_path.parent} does not exist."
        )
    if target_path.is_dir():
        raise IsADirectoryError(f"cannot save to {path}: it is a directory.")
    _write_atomically(target_path, _format_document(document))


def load(path: str | os.PathLike[str]) -> MixtureDistribution:
    """Return the model in the file at ``path``, or raise ``ValueError`` if it is invalid."""
    document = _read_document(path)
    try:
        return deserialize_model(document)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"{path} does not contain a valid model: {error}") from None


def _format_document(document: Document) -> str:
    """Return the JSON text, with one line for each variable, edge or component."""
    header = {
        "format": FORMAT_NAME,
        "version": document.version,
        "sha256": _compute_checksum(document),
    }
    members = [f'"{key}": {json.dumps(value)}' for key, value in header.items()]
    for key, items in zip(PAYLOAD_KEYS[document.version], document.payload):
        item_lines = ",\n    ".join(map(json.dumps, items))
        members.append(f'"{key}": [\n    {item_lines}\n  ]')
    return "{\n  " + ",\n  ".join(members) + "\n}\n"


def _write_atomically(target_path: Path, text: str) -> None:
    """Write ``text`` to a temporary file in the same directory, then rename it."""
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _read_document(path: str | os.PathLike[str]) -> Document:
    """Parse the file at ``path``, and validate its format name, version and checksum."""
    try:
        contents = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        pgmpy_format = _get_pgmpy_format(path)
        if pgmpy_format is not None:
            raise ValueError(
                f"load reads the JSON that save writes. For a {pgmpy_format} file, use "
                f"TreeIsing.from_pgmpy(pgmpy.readwrite.{pgmpy_format}Reader(path).get_model())."
            ) from None
        raise ValueError(f"{path} is truncated or is not JSON: {error}.") from None
    if not isinstance(contents, dict) or contents.get("format") != FORMAT_NAME:
        raise ValueError(f'{path} is not a saved model: it lacks "format": "{FORMAT_NAME}".')
    version = contents.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f'{path} is corrupt: "version" is {version!r}, not a positive integer.')
    if version not in PAYLOAD_KEYS:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {max(PAYLOAD_KEYS)} "
            "that this release supports. Upgrade pgm_treeising."
        )
    variables_key, structure_key = PAYLOAD_KEYS[version]
    document = Document(version, contents.get(variables_key), contents.get(structure_key))
    if contents.get("sha256") != _compute_checksum(document):
        raise ValueError(
            f"{path} was edited or corrupted after saving: its checksum does not match."
        )
    return document


def _get_pgmpy_format(path: str | os.PathLike[str]) -> str | None:
    """Return the pgmpy format that the suffix of ``path`` denotes, ignoring ".gz", or None."""
    uncompressed_name = os.fspath(path).lower().removesuffix(".gz")
    return _PGMPY_FORMATS.get(Path(uncompressed_name).suffix)


def _compute_checksum(document: Document) -> str:
    """Return the SHA-256 digest of the payload's canonical JSON, so formatting is irrelevant."""
    canonical_json = json.dumps(document.payload, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical_json.encode()).hexdigest()
