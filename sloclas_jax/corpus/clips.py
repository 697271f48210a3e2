"""What every layout of labelled clips has in common."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash

from sloclas_jax.audio.samples import Audio
from sloclas_jax.geometry import MicArray


@dataclasses.dataclass(frozen=True)
class Clip:
    """One clip's labels. Clips of one original sound share a `source`."""

    path: str
    azimuth_deg: float
    class_name: str | None = None
    source: str | None = None
    fold: str | None = None
    track: str | None = None


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Clips, and a way to read each by its path, from any thread.

    `read` gives audio, unless `holds_features`: then its samples are the clip's feature rows.
    `stamp` is a quick summary that changes when the input does. Tracks lie under `folder`.
    """

    name: str
    clips: Sequence[Clip]
    read: Callable[[str], Audio]
    stamp: Callable[[], str]
    array: MicArray | None = None
    folder: Path | None = None
    noise: Sequence[Clip] = ()
    simulated: bool = False
    is_sloclas: bool = False
    holds_features: bool = False

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({clip.class_name for clip in self.clips if clip.class_name}))

    def subset(self, indices: Iterable[int]) -> "Corpus":
        return dataclasses.replace(self, clips=[self.clips[index] for index in indices])


def digest_of(*values: object) -> str:
    """Of the values' `repr`. Runs and datasets store these, so a test pins the ones in use."""
    return xxhash.xxh3_64_hexdigest(repr(values).encode())


def digest_of_samples(samples: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(samples).data)


def file_states(paths: Iterable[Path]) -> list[tuple[int, int]]:
    """Each file's size and time of change."""
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, paths)]
