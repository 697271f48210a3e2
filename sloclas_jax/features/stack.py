"""The paper's features, as the Python API gives them."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.audio.samples import full_scale
from sloclas_jax.errors import require
from sloclas_jax.features import tape
from sloclas_jax.features.framing import Kernel, Spectra, map_segments, segment_spectra
from sloclas_jax.features.gcc import correlate, gcc_kernel
from sloclas_jax.features.mfcc import mfcc_kernel
from sloclas_jax.geometry import MAX_MICROPHONES
from sloclas_jax.settings import FeatureSettings


def stack_kernel(chunk: jax.Array, settings: FeatureSettings) -> jax.Array:
    return stack_rows(chunk, segment_spectra(chunk, settings), settings)


def stack_rows(chunk: jax.Array, spectra: Spectra, settings: FeatureSettings) -> jax.Array:
    """The stack, for a caller that has other uses for the chunk's spectra."""
    gcc = correlate(spectra, settings)
    return jnp.concatenate([gcc.reshape(len(gcc), -1), mfcc_kernel(chunk, settings)], axis=-1)


def gcc_phat(
    audio: jax.Array | np.ndarray,
    sample_rate: int,
    *,
    max_lag: int = FeatureSettings.max_lag,
    band_hz: tuple[float, float] | None = None,
) -> jax.Array:
    """GCC-PHAT of each 170 ms segment, every 80 ms: `(..., segments, pairs, lags)`.

    `audio` is `(..., samples, channels)`. Pairs run (0, 1), (0, 2) ... and lags from `-max_lag`
    to `max_lag`. Pair (i, j) peaks at a positive lag when the sound reaches j first.

    >>> late = np.random.default_rng(0).normal(size=9600)
    >>> gcc = gcc_phat(np.stack([late, np.roll(late, -3)], axis=1), 48000)
    >>> gcc.shape, int(gcc[1, 0].argmax()) - 25
    ((3, 1, 51), 3)
    """
    return _apply(gcc_kernel, audio, sample_rate, max_lag, band_hz)


def extract_features(
    audio: jax.Array | np.ndarray,
    sample_rate: int,
    *,
    max_lag: int = FeatureSettings.max_lag,
    band_hz: tuple[float, float] | None = None,
) -> jax.Array:
    """Each segment's `gcc_phat`, flattened, then its 312 MFCC values; not normalised.

    >>> extract_features(np.zeros((48000, 4)), 48000).shape
    (13, 618)
    """
    return _apply(stack_kernel, audio, sample_rate, max_lag, band_hz)


def _apply(
    kernel: Kernel,
    audio: jax.Array | np.ndarray,
    sample_rate: int,
    max_lag: int,
    band_hz: tuple[float, float] | None,
) -> jax.Array:
    settings = FeatureSettings(sample_rate, max_lag, band_hz and tuple(band_hz))
    require(
        audio.ndim >= 2 and audio.size and 2 <= audio.shape[-1] <= MAX_MICROPHONES,
        f"audio must be (..., samples, channels) with 2 to {MAX_MICROPHONES} channels,"
        f" not {audio.shape}",
    )
    require(
        jnp.issubdtype(audio.dtype, jnp.floating) or audio.dtype in (np.int16, np.int32),
        f"audio must be floats, int16 or int32, not {audio.dtype}",
    )
    *batch, samples, channels = audio.shape
    if _stays_on_device(audio):
        return _on_device(kernel, audio, settings)
    clips = np.asarray(audio).reshape(math.prod(batch), samples, channels)
    rows = np.stack(list(tape.map_clips(kernel, clips, settings, channels)))
    return jax.device_put(rows.reshape(*batch, *rows.shape[1:]))


def _stays_on_device(audio: jax.Array | np.ndarray) -> bool:
    """Traced or accelerator-resident audio compiles for its own shape; the rest goes by tape."""
    return isinstance(audio, jax.core.Tracer) or (
        isinstance(audio, jax.Array) and jax.default_backend() != "cpu"
    )


@functools.partial(jax.jit, static_argnums=(0, 2))
def _on_device(kernel: Kernel, audio: jax.Array, settings: FeatureSettings) -> jax.Array:
    clips = audio.reshape(-1, *audio.shape[-2:]).astype(jnp.float32) / full_scale(audio.dtype)
    on_clip = functools.partial(map_segments, kernel, settings=settings)
    on_cpu = jax.default_backend() == "cpu"
    rows = jax.lax.map(on_clip, clips) if on_cpu else jax.vmap(on_clip)(clips)
    return rows.reshape(*audio.shape[:-2], *rows.shape[1:])
