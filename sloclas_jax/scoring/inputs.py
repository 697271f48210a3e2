"""Finding and opening recordings, on a local disk or at any fsspec URL."""

import contextlib
import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

from sloclas_jax.audio import reading
from sloclas_jax.errors import InputError, require

# What file systems call the marks by which a file's content changes.
_VERSION_KEYS = ("size", "mtime", "LastModified", "last_modified", "ETag", "etag", "generation")


class Input(NamedTuple):
    """`name` is for the tables, `url` is absolute, and `stamp` changes when the file does."""

    name: str
    url: str
    stamp: str

    @contextlib.contextmanager
    def open(self) -> Iterator[reading.AudioFile]:
        remote = is_remote(self.url)
        with (
            (
                fsspec.open(self.url, expand=False) if remote else reading.open_file(Path(self.url))
            ) as stream,
            reading.open_audio(stream, self.name) as file,
        ):
            yield file

    @property
    def size(self) -> int:
        return int(self.stamp.partition(" ")[0] or 0)


def is_remote(location: str) -> bool:
    return "://" in location


def open_location(location: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from error


def find_inputs(locations: Sequence[str]) -> list[Input]:
    """Each recording once, sorted by name. A file that is named outright is always tried."""
    inputs: dict[str, Input] = {}
    for location in locations:
        found = list(_find_remote(location) if is_remote(location) else _find_local(Path(location)))
        require(found, f"{location}: holds no audio files")
        for recording in found:
            inputs.setdefault(recording.url, recording)
    return sorted(inputs.values())


def _find_local(location: Path) -> Iterator[Input]:
    require(location.exists(), f"{location}: no such file or folder")
    for path in reading.find_audio(location) if location.is_dir() else [location]:
        try:
            stat = path.stat()
            stamp = f"{stat.st_size} {stat.st_mtime_ns}"
        except OSError:
            stamp = ""  # Reading it will fail, and say why.
        # A name that is not valid Unicode cannot go into a table as it is.
        name = os.fsencode(path.as_posix()).decode(errors="backslashreplace")
        yield Input(name, os.path.abspath(path), stamp)


def _find_remote(location: str) -> Iterator[Input]:
    system, root = open_location(location)
    require(system.exists(root), f"{location}: no such file or folder")
    for path, info in system.find(root, detail=True).items():
        parts = posixpath.relpath(path, root).split("/")
        if path == root or (reading.is_audio(parts[-1]) and not any(map(reading.is_hidden, parts))):
            url = system.unstrip_protocol(path)
            yield Input(url, url, " ".join(str(info[key]) for key in _VERSION_KEYS if key in info))
