"""Cutting audio into windowed segments and frames.

A *chunk* is `(channels, settings.span(n))`: the samples under n consecutive segments. A *kernel*
maps a chunk to arrays with one row for each segment.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.settings import FeatureSettings

Kernel = Callable[[jax.Array, FeatureSettings], Any]

# By default, GPUs and TPUs round the operands of a float32 product.
EXACT = jax.lax.Precision.HIGHEST


class Spectra(NamedTuple):
    """Real and imaginary parts, apart: XLA vectorises real arithmetic, but not complex."""

    real: jax.Array
    imag: jax.Array

    @property
    def power(self) -> jax.Array:
        return self.real**2 + self.imag**2


def total(rows: Iterable[jax.Array]) -> jax.Array:
    """A sum over a short leading axis, which XLA's CPU reduction would take longer over."""
    return functools.reduce(operator.add, rows)


def chunk_segments() -> int:
    """A CPU wants a chunk's spectra to stay in cache; an accelerator wants much at once."""
    return 16 if jax.default_backend() == "cpu" else 512


def windowed_spectra(signal: jax.Array, *, length: int, hop: int, fft_size: int) -> Spectra:
    """`(..., frames, bins)` of Hann-windowed frames.

    A frame is laid together from slices of whole hops. That fuses with the window, where a
    gather would not.
    """
    count = (signal.shape[-1] - length) // hop + 1
    parts = length // hop
    hops = _pad_end(signal, (count + parts) * hop).reshape(*signal.shape[:-1], -1, hop)
    hops = jax.lax.optimization_barrier(hops)  # Or each slice would compute the signal anew.
    pieces = [hops[..., part : part + count, :] for part in range(parts)]
    # What follows the frame in the signal serves as its padding, since the window zeroes it.
    pieces.append(hops[..., parts:, : fft_size - parts * hop])
    window = np.pad(np.hanning(length + 1)[:-1], (0, fft_size - length)).astype(np.float32)
    spectra = jnp.fft.rfft(_pad_end(jnp.concatenate(pieces, axis=-1), fft_size) * window)
    return Spectra(spectra.real, spectra.imag)


def segment_spectra(chunk: jax.Array, settings: FeatureSettings) -> Spectra:
    """`(channels, segments, bins)`."""
    return windowed_spectra(
        chunk, length=settings.length, hop=settings.hop, fft_size=settings.fft_size
    )


def frame_spectra(chunk: jax.Array, settings: FeatureSettings) -> Spectra:
    """`(..., frames, bins)` of 20 ms every 10 ms. Segment k holds 16 of them, from frame 8k."""
    return windowed_spectra(
        chunk, length=2 * settings.tick, hop=settings.tick, fft_size=settings.frame_fft_size
    )


def map_chunks(kernel: Kernel, samples: jax.Array, settings: FeatureSettings) -> Any:
    """Runs a kernel, a chunk at a time, over the `(span, channels)` under some segments."""
    segments = settings.segments_within(len(samples))
    size = min(segments, chunk_segments())
    starts = np.arange(0, segments, size)
    samples = _pad_end(samples, settings.span(len(starts) * size), axis=0)

    def on_chunk(start: jax.Array) -> Any:
        span = settings.span(size)
        chunk = jax.lax.dynamic_slice_in_dim(samples, start, span, allow_negative_indices=False)
        # Padded to whole hops first, the chunk is transposed once for all its framings.
        chunk = jax.lax.optimization_barrier(_pad_end(chunk, (size + 2) * settings.hop, axis=0))
        return kernel(chunk.T[:, :span], settings)

    rows = jax.lax.map(on_chunk, starts * settings.hop)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:segments], rows)


def map_segments(kernel: Kernel, audio: jax.Array, settings: FeatureSettings) -> Any:
    """Runs a kernel over a clip of `(samples, channels)`, with zeros outside it."""
    span = settings.span(settings.segment_count(len(audio)))
    samples = jnp.pad(audio, ((settings.lead, span - settings.lead - len(audio)), (0, 0)))
    return map_chunks(kernel, samples, settings)


def _pad_end(array: jax.Array, size: int, axis: int = -1) -> jax.Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return jnp.pad(array, widths)
