"""`sloclas_jax.score`: one recording, from Python."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sloclas_jax.errors import InputError, require
from sloclas_jax.runs import Run
from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.method import load_method
from sloclas_jax.scoring.recordings import Event, Opener, score_recordings
from sloclas_jax.settings import FilterSettings, ScoreSettings, require_rate
from sloclas_jax.tracking.frames import Frames

_DEFAULT_FILTER = FilterSettings()


class Scored(NamedTuple):
    """`status` and `message` are as in `files.csv`. `frame` says what azimuths count from."""

    events: list[Event]
    frames: Frames | None
    duration_s: float
    status: str
    message: str
    frame: str


@dataclasses.dataclass
class _Blocks:
    """Audio in memory, as a source."""

    pieces: Iterator[Any]
    sample_rate: int
    channels: int
    name: object = "the audio"
    damage: str | None = None

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        for piece in map(np.asarray, self.pieces):
            require(
                piece.shape[1:] == (self.channels,)
                and (piece.dtype.kind == "f" or piece.dtype in (np.int16, np.int32)),
                f"audio must be (samples, {self.channels}) of floats, int16 or int32,"
                f" not {piece.shape} of {piece.dtype}",
            )
            for start in range(0, len(piece), frames):
                yield piece[start : start + frames]


def _opener(source: Any, sample_rate: int | None) -> Opener:
    if isinstance(source, str | os.PathLike):
        require(sample_rate is None, "a file has its own rate: give no sample_rate")
        return Input(str(source), str(source), "").open
    if sample_rate is None:
        raise InputError("audio in memory needs its sample_rate")
    require_rate(sample_rate)
    pieces = iter([source] if hasattr(source, "shape") else source)
    first = np.asarray(next(pieces, ()))
    require(first.ndim == 2, "audio must be (samples, channels), or blocks of that shape")
    blocks = _Blocks(itertools.chain([first], pieces), sample_rate, first.shape[1])
    return lambda: contextlib.nullcontext(blocks)


def score(
    source: str | os.PathLike[str] | np.ndarray | Iterable[np.ndarray],
    sample_rate: int | None = None,
    *,
    run: Run | str | os.PathLike[str] | None = None,
    array: str | os.PathLike[str] | None = None,
    channels: Sequence[int] | None = None,
    frames: bool = False,
    max_gap_s: float = ScoreSettings.max_gap_s,
    filter: FilterSettings = _DEFAULT_FILTER,
) -> Scored:
    """The events in a file, in an array of `(samples, channels)`, or in a stream of such arrays.

    Give a `run` or its folder for direction and class, or just an `array` for direction alone.

    >>> score(np.zeros((48000, 4)), 48000, array="respeaker_v2").events
    []
    """
    require(isinstance(array, str | os.PathLike | None), "array must be a preset or a JSON file")
    loaded = run if isinstance(run, Run) else None
    settings = ScoreSettings(
        workdir=None if loaded or run is None else str(run),
        array=None if array is None else str(array),
        channels=None if channels is None else tuple(map(int, channels)),
        max_gap_s=max_gap_s,
        frames=frames,
    )
    method, settled = load_method(settings, filter, loaded), []
    for progress in score_recordings(method, [_opener(source, sample_rate)]):
        settled += progress.frames
    result = progress.result
    assert result is not None
    if result.error:
        raise InputError(result.error)
    columns = Frames(*map(np.concatenate, zip(*settled, strict=True))) if settled else None
    events = sorted(result.events, key=lambda event: event[:3])
    return Scored(events, columns, result.duration_s, result.status, result.message, method.frame)
