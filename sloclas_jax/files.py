"""Writing results so that a crash, or a second process, leaves nothing half done."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from sloclas_jax.errors import InputError, require

PARTIAL_SUFFIX = ".partial"


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Gives a scratch path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def require_format(saved: Any, latest: int, where: object) -> None:
    version = saved.get("format_version") if isinstance(saved, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{where}: damaged: it has no format_version")
    require(version <= latest, f"{where}: format {version} is newer than this release; upgrade")


@contextlib.contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Creates an output folder, and keeps other processes out of it during the block."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is writing to this folder") from None
    with held:
        for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield


def is_empty(folder: Path, *, but: str | None = None) -> bool:
    """Whether a folder is absent, or holds only hidden files and perhaps one more."""
    return all(path.name == but for path in folder.glob("[!.]*"))
