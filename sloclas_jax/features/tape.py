"""Running a kernel over recordings of any length, with two compiled shapes.

Recordings are laid end to end on a *tape*, each on the grid of segments and one empty hop after
the last, so that no segment sees a neighbour. The tape is cut into blocks of a fixed size. A
short clip thus costs one spare row, and a long recording streams in constant memory.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from sloclas_jax import parallel
from sloclas_jax.audio.samples import full_scale
from sloclas_jax.features.framing import Kernel, chunk_segments, map_chunks
from sloclas_jax.settings import FeatureSettings

_CHUNKS_PER_BLOCK = 8
# XLA's CPU client takes an array without copying it if it is aligned to this many bytes.
_ALIGNMENT = 64
# More threads than this only fight over the GIL, and each holds a block.
_MAX_THREADS = 16


class Span(NamedTuple):
    """The rows of a block that belong to one recording; `ends` marks its last span."""

    recording: int
    rows: slice
    ends: bool


class Block(NamedTuple):
    samples: np.ndarray
    spans: list[Span]


class _Cutter:
    """Takes samples, and gives a block whenever one is full."""

    def __init__(self, settings: FeatureSettings, channels: int) -> None:
        self._settings, self._channels = settings, channels
        self._size = chunk_segments() * _CHUNKS_PER_BLOCK
        self._buffer = self._allocate()
        self._buffer[: settings.lead] = 0
        self._filled = settings.lead
        # Each recording's number, and its first and last rows counted from the buffer's start.
        self._extents: list[tuple[int, int, float]] = []

    def add(self, number: int, pieces: Iterable[np.ndarray]) -> Iterator[Block]:
        hop = self._settings.hop
        self._extents.append((number, (self._filled - self._settings.lead) // hop, np.inf))
        samples = 0
        for piece in pieces:
            samples += len(piece)
            yield from self._write(piece)
        start, rows = self._extents[-1][1], self._settings.segment_count(samples)
        self._extents[-1] = (number, start, start + rows)
        gap = np.zeros(((rows + 1) * hop - samples, self._channels), np.float32)
        yield from self._write(gap)

    def flush(self) -> Iterator[Block]:
        """What is left, in single chunks, so that one short clip does not cost a whole block."""
        self._buffer[self._filled : self._filled + self._settings.span(chunk_segments())] = 0
        rest = self._buffer
        while self._extents:
            size = chunk_segments()
            yield Block(rest[: self._settings.span(size)], self._take_spans(size))
            rest = rest[size * self._settings.hop :]

    def _write(self, piece: np.ndarray) -> Iterator[Block]:
        scale = np.float32(1 / full_scale(piece.dtype))
        while len(piece):
            room = self._buffer[self._filled :][: len(piece)]
            np.multiply(piece[: len(room)], scale, out=room, dtype=np.float32)
            piece = piece[len(room) :]
            self._filled += len(room)
            if self._filled == len(self._buffer):
                full, self._buffer = self._buffer, self._allocate()
                overlap = full[self._size * self._settings.hop :]
                self._buffer[: len(overlap)] = overlap
                self._filled = len(overlap)
                yield Block(full, self._take_spans(self._size))

    def _take_spans(self, size: int) -> list[Span]:
        spans = [
            Span(number, slice(max(start, 0), int(min(stop, size))), stop <= size)
            for number, start, stop in self._extents
            if start < size or stop <= size
        ]
        self._extents = [
            (number, start - size, stop - size)
            for number, start, stop in self._extents
            if stop > size
        ]
        return spans

    def _allocate(self) -> np.ndarray:
        size = 4 * self._settings.span(self._size) * self._channels
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % _ALIGNMENT
        return raw[start : start + size].view(np.float32).reshape(-1, self._channels)


def cut_blocks(
    recordings: Iterable[Iterable[np.ndarray]], settings: FeatureSettings, channels: int
) -> Iterator[Block]:
    """Blocks of tape from recordings, each of which comes as pieces of any size."""
    cutter = _Cutter(settings, channels)
    for number, pieces in enumerate(recordings):
        yield from cutter.add(number, pieces)
    yield from cutter.flush()


def thread_count() -> int:
    """XLA's CPU FFT barely uses a second core, so each core gets blocks of its own."""
    return min(parallel.core_count(), _MAX_THREADS)


_map_block = jax.jit(map_chunks, static_argnums=(0, 2))


def map_clips(
    kernel: Kernel, clips: Iterable[np.ndarray], settings: FeatureSettings, channels: int
) -> Iterator[np.ndarray]:
    """The kernel's rows for each clip, in order."""
    blocks = cut_blocks(([clip] for clip in clips), settings, channels)
    compute = functools.partial(_compute, kernel, settings)
    parts = []
    for rows, spans in parallel.ordered_map(compute, blocks, threads=thread_count()):
        for span in spans:
            parts.append(rows[span.rows])
            if span.ends:
                yield np.concatenate(parts)
                parts.clear()


def _compute(kernel: Kernel, settings: FeatureSettings, block: Block) -> tuple[Any, list[Span]]:
    return np.asarray(_map_block(kernel, block.samples, settings)), block.spans
