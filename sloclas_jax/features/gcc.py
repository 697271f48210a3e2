"""GCC-PHAT over all pairs of channels."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.framing import EXACT, Spectra, segment_spectra
from sloclas_jax.settings import FeatureSettings

# Without a floor, PHAT would amplify float32 rounding in empty bins.
_RELATIVE_FLOOR = 1e-5
_SILENCE = 1e-36
# Matrix kernels on a CPU are fastest on whole vectors of this many floats.
_VECTOR = 16
# Up to this many channels, each pair is its own fused loop; more would compile for too long.
_UNROLLED_CHANNELS = 8


def whiten(spectra: Spectra) -> Spectra:
    """X / |X|. PHAT factors as W_i conj(W_j), so channels are whitened, not the many pairs."""
    power = spectra.power
    floor = jnp.maximum(_RELATIVE_FLOOR**2 * power.max(axis=-1, keepdims=True), _SILENCE)
    scale = jax.lax.rsqrt(jnp.maximum(power, floor))
    # Without the barrier, XLA would whiten again inside each pair's product.
    return jax.lax.optimization_barrier(Spectra(spectra.real * scale, spectra.imag * scale))


def cross_spectra(spectra: Spectra) -> Spectra:
    """X_i conj(X_j) for the pairs (0, 1), (0, 2) ... (1, 2) ..., along the first axis."""
    real, imag = spectra
    channels = len(real)
    if channels <= _UNROLLED_CHANNELS:
        pairs = [(i, slice(j, j + 1)) for i, j in itertools.combinations(range(channels), 2)]
    else:
        pairs = [(i, slice(i + 1, None)) for i in range(channels - 1)]
    return Spectra(
        jnp.concatenate([real[i] * real[j] + imag[i] * imag[j] for i, j in pairs]),
        jnp.concatenate([imag[i] * real[j] - real[i] * imag[j] for i, j in pairs]),
    )


def _lag_bases(settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """The cosine and sine columns of `irfft` for lags from 0 up, zero outside the band."""
    size = settings.fft_size
    frequencies_hz = np.fft.rfftfreq(size, 1 / settings.sample_rate)
    weights = np.full(len(frequencies_hz), 2 / size)
    weights[[0, -1]] = 1 / size
    if settings.band_hz:
        low, high = settings.band_hz
        weights *= (low <= frequencies_hz) & (frequencies_hz <= high)
    lags = np.arange(-(-(settings.max_lag + 1) // _VECTOR) * _VECTOR)
    basis = weights[:, None] * np.exp(2j * np.pi * np.outer(np.arange(len(weights)), lags) / size)
    return basis.real.astype(np.float32), basis.imag.astype(np.float32)


def correlate(spectra: Spectra, settings: FeatureSettings) -> jax.Array:
    """`(segments, pairs, lags)` from `(channels, segments, bins)`.

    The inverse FFT of R at lag t is Re(R)·cos - Im(R)·sin, whose first term is even in t and
    second odd. So two thin matrix products give all the lags that are kept.
    """
    cross = cross_spectra(whiten(spectra))
    pairs, segments, bins = cross.real.shape
    even, odd = (
        jnp.dot(part.reshape(-1, bins), basis, precision=EXACT)[:, : settings.max_lag + 1]
        for part, basis in zip(cross, _lag_bases(settings), strict=True)
    )
    lags = jnp.concatenate([(even + odd)[:, :0:-1], even - odd], axis=-1)
    return lags.reshape(pairs, segments, -1).swapaxes(0, 1)


def gcc_kernel(chunk: jax.Array, settings: FeatureSettings) -> jax.Array:
    return correlate(segment_spectra(chunk, settings), settings)
