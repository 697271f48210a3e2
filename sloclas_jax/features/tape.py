"""Running a kernel over recordings of any length, with at most four compiled shapes.

Recordings are laid end to end on a *tape*, each on the grid of segments and one empty hop after
the last, so that no segment sees a neighbour. The tape is cut into blocks of a fixed size. A
short clip thus costs one spare row, and a long recording streams in constant memory.
"""

import functools
import sys
import weakref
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
    """The rows of a block that belong to the next recording; `ends` marks its last span."""

    rows: slice
    ends: bool


class Block(NamedTuple):
    """`first` marks each recording's first row, and `whole` the rows that overhang neither end."""

    samples: np.ndarray
    spans: list[Span]
    first: np.ndarray
    whole: np.ndarray


class _Extent(NamedTuple):
    """A recording's rows, counted from the start of the buffer."""

    start: int
    whole_stop: int = sys.maxsize
    stop: int = sys.maxsize


class _Cutter:
    """Takes samples, and gives a block whenever one is full."""

    def __init__(self, settings: FeatureSettings, channels: int, size: int | None) -> None:
        self._settings, self._channels = settings, channels
        self._size = size or chunk_segments() * _CHUNKS_PER_BLOCK
        self._spare: list[np.ndarray] = []
        self._buffer = self._allocate()
        self._buffer[: settings.lead] = 0
        self._filled = settings.lead
        self._extents: list[_Extent] = []

    def add(self, pieces: Iterable[np.ndarray]) -> Iterator[Block]:
        settings, samples = self._settings, 0
        self._extents.append(_Extent((self._filled - settings.lead) // settings.hop))
        for piece in pieces:
            samples += len(piece)
            yield from self._write(piece)
        start, rows = self._extents[-1].start, settings.segment_count(samples)
        whole_rows = settings.segments_within(settings.lead + samples)
        self._extents[-1] = _Extent(start, start + whole_rows, start + rows)
        gap = np.zeros(((rows + 1) * settings.hop - samples, self._channels), np.float32)
        yield from self._write(gap)

    def flush(self, *, uniform: bool) -> Iterator[Block]:
        """What is left: in one more full block, or in halves of halves that threads can share."""
        rest, chunk = self._buffer, chunk_segments()
        rest[self._filled :][: self._settings.span(self._size if uniform else chunk)] = 0
        while self._extents:
            chunks = -(-self._extents[-1].stop // chunk)
            size = self._size if uniform else chunk << max(chunks.bit_length() - 2, 0)
            yield self._cut(rest, size)
            rest = rest[size * self._settings.hop :]
            if self._extents and len(rest) < self._settings.span(size if uniform else 1):
                rest = np.pad(rest, ((0, size * self._settings.hop), (0, 0)))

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
                yield self._cut(full, self._size)

    def _cut(self, samples: np.ndarray, size: int) -> Block:
        """The next `size` rows."""
        spans, (first, whole) = [], np.zeros((2, size), bool)
        for start, whole_stop, stop in self._extents:
            if start < size or stop <= size:
                spans.append(Span(slice(max(start, 0), min(stop, size)), stop <= size))
                first[max(start, 0) : max(start + 1, 0)] = True
                whole[max(start + 1, 0) : max(whole_stop, 0)] = True
        self._extents = [
            _Extent(*(row - size for row in extent))
            for extent in self._extents
            if extent.stop > size
        ]
        return Block(samples[: self._settings.span(size)], spans, first, whole)

    def _allocate(self) -> np.ndarray:
        """Memory comes back once nothing looks at it: fresh pages cost a tenth of all the work."""
        count = self._settings.span(self._size) * self._channels
        raw = self._spare.pop() if self._spare else np.empty(4 * count + _ALIGNMENT, np.uint8)
        lent = np.frombuffer(raw.data, np.float32, count, -raw.ctypes.data % _ALIGNMENT)
        weakref.finalize(lent, self._spare.append, raw)
        return lent.reshape(-1, self._channels)


def cut_blocks(
    recordings: Iterable[Iterable[np.ndarray]],
    settings: FeatureSettings,
    channels: int,
    *,
    uniform: bool = False,
    size: int | None = None,
) -> Iterator[Block]:
    """Blocks of tape from recordings, each of which comes as pieces of any size.

    The end comes in smaller blocks, so that one short clip does not cost a whole one. But other
    shapes round differently, and `uniform` gives a recording the same bits wherever it lies.
    A block has `size` rows, or as many as suit the device.
    """
    cutter = _Cutter(settings, channels, size)
    for pieces in recordings:
        yield from cutter.add(pieces)
    yield from cutter.flush(uniform=uniform)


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
