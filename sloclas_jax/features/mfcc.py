"""MFCCs of the channels' mean, with deltas."""

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.framing import EXACT, frame_spectra, total
from sloclas_jax.settings import FeatureSettings

MEL_BANDS = 40
COEFFICIENTS = 13
FRAMES_PER_SEGMENT = 8
MFCC_WIDTH = FRAMES_PER_SEGMENT * 3 * COEFFICIENTS
_POWER_FLOOR = 1e-10

# Slaney's mel scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def mel_edges_hz(top_hz: float, bands: int) -> np.ndarray:
    """The centres of some bands on Slaney's scale, between 0 and `top_hz`, which are included."""
    mel = np.linspace(0, _KNEE_MEL + np.log(top_hz / _KNEE_HZ) / _LOG_STEP, bands + 2)
    return _KNEE_HZ * np.where(
        mel < _KNEE_MEL, mel / _KNEE_MEL, np.exp(_LOG_STEP * (mel - _KNEE_MEL))
    )


def mel_filters(edges_hz: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """`(bins, bands)`: triangles of unit area."""
    frequencies_hz = np.fft.rfftfreq(settings.frame_fft_size, 1 / settings.sample_rate)
    triangles = [
        np.interp(frequencies_hz, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    ]
    return np.stack(triangles, axis=-1).astype(np.float32)


def _dct_basis() -> np.ndarray:
    """The first columns of the orthonormal DCT-II."""
    phase = np.pi / MEL_BANDS * np.outer(np.arange(MEL_BANDS) + 0.5, np.arange(COEFFICIENTS))
    basis = np.cos(phase)
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


def _delta(frames: jax.Array) -> jax.Array:
    """The regression slope over ±2 frames, for the frames that have them."""
    return (2 * (frames[4:] - frames[:-4]) + frames[3:-1] - frames[1:-3]) / 10


def mfcc_kernel(chunk: jax.Array, settings: FeatureSettings) -> jax.Array:
    """`(segments, 312)`: each segment's middle 8 frames of 13 MFCCs, deltas and delta-deltas.

    Those frames tile the chunk, so each is computed once although segments overlap.
    """
    mono = total(chunk) / len(chunk)
    filters = mel_filters(mel_edges_hz(settings.sample_rate / 2, MEL_BANDS), settings)
    mel = jnp.dot(frame_spectra(mono, settings).power, filters, precision=EXACT)
    level_db = 10 * jnp.log10(jnp.maximum(mel, _POWER_FLOOR))
    cepstra = jnp.dot(level_db, _dct_basis(), precision=EXACT)
    deltas = _delta(cepstra)
    frames = jnp.concatenate([cepstra[4:-4], deltas[2:-2], _delta(deltas)], axis=-1)
    return frames.reshape(-1, MFCC_WIDTH)
