"""Scoring some recordings into a store. One process does this for all; on Beam, many do."""

import contextlib
import time
from collections.abc import Callable, Sequence

import numpy as np

from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Result, score_recordings
from sloclas_jax.scoring.store import Store

# Short files that finish within this time of each other share a shard.
_SHARD_EVERY_S = 0.25


def frame_lines(frames: Sequence[np.ndarray]) -> bytes:
    """Rows of `frames.csv`, without the file's name, from the first columns of `Frames`."""
    time_s, active, *azimuths_deg = frames
    columns = [time_s, active, *(np.round(c.astype(float), 1) % 360 for c in azimuths_deg)]
    form = "{:.3f},{:d}" + ",{:.1f}" * len(azimuths_deg) + "\n"
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return "".join(form.format(*row) for row in rows).replace("nan", "").encode()


def score_into(
    store: Store,
    method: Method,
    inputs: Sequence[Input],
    on_progress: Callable[[float, Input | None], None] = lambda seconds, finished: None,
) -> None:
    """`on_progress` hears of each stretch of audio scored, and of the file if that ends it."""
    finished: list[tuple[Input, Result]] = []
    saved_at, frames_file = time.monotonic(), None
    try:
        with contextlib.ExitStack() as open_frames:
            for number, seconds, frames, result in score_recordings(
                method, (i.open for i in inputs)
            ):
                recording = inputs[number]
                if frames:
                    name = store.frames_name(recording)
                    frames_file = frames_file or open_frames.enter_context(store.writing(name))
                    frames_file.write(b"".join(map(frame_lines, frames)))
                if result:
                    open_frames.close()
                    finished.append((recording, result))
                    frames_file = None
                if finished and time.monotonic() > saved_at + _SHARD_EVERY_S:
                    store.add(finished)
                    finished, saved_at = [], time.monotonic()
                on_progress(seconds, recording if result else None)
    finally:
        if finished:
            store.add(finished)
