"""The scoring folder: every finished file's result, on any fsspec file system.

scoring.json    the format, the frame, and what the results depend on
results/*.jsonl a line a recording; a shard lands whole, and is never changed
frames/*.csv    the frames of one version of one recording
"""

import base64
import contextlib
import json
import posixpath
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from sloclas_jax import files
from sloclas_jax.corpus.clips import digest_of
from sloclas_jax.errors import InputError, require
from sloclas_jax.scoring.inputs import Input, is_remote, open_location
from sloclas_jax.scoring.judging import Opinion
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Event, Result

FORMAT_VERSION = 1
DESCRIPTION = "scoring.json"
_ADVICE = "choose another --out, or delete this one"


class Stored(NamedTuple):
    result: Result
    has_frames: bool


class Store:
    def __init__(self, location: str) -> None:
        self.location = location
        self._system, self._root = open_location(location)
        self.url = location if is_remote(location) else self._root

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)

    def _names(self, folder: str) -> list[str]:
        self._system.invalidate_cache()
        if not self._system.exists(self._path(folder)):
            return []
        return sorted(map(posixpath.basename, self._system.ls(self._path(folder), detail=False)))

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears whole, or not at all."""
        scratch = self._path(f".{uuid.uuid4().hex}{files.PARTIAL_SUFFIX}")
        try:
            with self._system.open(scratch, "wb") as file:
                yield file
            self._system.makedirs(posixpath.dirname(self._path(name)), exist_ok=True)
            self._system.mv(scratch, self._path(name))
        except BaseException as error:
            with contextlib.suppress(OSError):
                self._system.rm_file(scratch)
            if isinstance(error, OSError) and error.errno:
                error.filename = posixpath.join(self.location, name)
            raise

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as file:
            file.write(content)

    def reading(self, name: str) -> IO[bytes]:
        return self._system.open(self._path(name), "rb")

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._system.rm(self._path(name), recursive=True)

    @contextlib.contextmanager
    def claimed_for(self, method: Method) -> Iterator[None]:
        """Starts a folder, or checks that it holds results of this very method."""
        names = [name for name in self._names("") if not name.startswith(".")]
        require(
            not names or DESCRIPTION in names,
            f"{self.location}: holds files, but no scoring results; choose another --out",
        )
        self._system.makedirs(self._root, exist_ok=True)
        remote = is_remote(self.location)
        with contextlib.nullcontext() if remote else files.claim_folder(Path(self._root)):
            if DESCRIPTION in self._names(""):
                self._check(method.identity())
            else:
                description = {
                    "format_version": FORMAT_VERSION,
                    "method": method.name,
                    "frame": method.frame,
                    "settings": method.identity(),
                }
                self.write(DESCRIPTION, json.dumps(description, indent=2).encode())
            yield

    def _check(self, identity: dict[str, Any]) -> None:
        try:
            with self.reading(DESCRIPTION) as file:
                saved = json.load(file)
            files.require_format(saved, FORMAT_VERSION, f"{self.location}/{DESCRIPTION}")
            changed = [name for name in identity if saved["settings"].get(name) != identity[name]]
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self.location}/{DESCRIPTION}: damaged: {error!r}") from error
        require(
            not changed, f"{self.location}: was scored with other {', '.join(changed)}; {_ADVICE}"
        )

    @staticmethod
    def frames_name(recording: Input) -> str:
        return f"frames/{digest_of(recording.url, recording.stamp)}.csv"

    def add(self, finished: Sequence[tuple[Input, Result]]) -> None:
        lines = [json.dumps(_encode(recording, result)) + "\n" for recording, result in finished]
        self.write(
            f"results/{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl", "".join(lines).encode()
        )

    def load(self, inputs: Sequence[Input], *, edges: bool = False) -> dict[str, Stored]:
        """By URL, the latest result for each input as it is now."""
        wanted, found = {(recording.url, recording.stamp) for recording in inputs}, {}
        frames = {f"frames/{name}" for name in self._names("frames")}
        for shard in self._names("results"):
            # A shard that a power cut damaged counts as never written, and is scored again.
            with self.reading(f"results/{shard}") as file, contextlib.suppress(ValueError):
                for line in map(json.loads, file.read().splitlines()):
                    if (line["url"], line["stamp"]) in wanted:
                        name = self.frames_name(Input("", line["url"], line["stamp"]))
                        found[line["url"]] = Stored(_decode(line["result"], edges), name in frames)
        return found


def _encode(recording: Input, result: Result) -> dict[str, Any]:
    edges = {
        index: [base64.b64encode(part.astype("<f4").data).decode() for part in opinion]
        for index, opinion in result.edges.items()
    }
    return {
        "url": recording.url,
        "stamp": recording.stamp,
        "result": {**vars(result), "edges": edges},
    }


def _decode(saved: dict[str, Any], edges: bool) -> Result:
    opinions = {
        int(index): Opinion(*(np.frombuffer(base64.b64decode(part), "<f4") for part in parts))
        for index, parts in (saved["edges"] if edges else {}).items()
    }
    return Result(
        **{**saved, "events": [Event(*event) for event in saved["events"]], "edges": opinions}
    )
