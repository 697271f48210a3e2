"""GCC-PHAT over all pairs of channels."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.framing import EXACT, Spectra, segment_spectra
from sloclas_jax.settings import FeatureSettings

# Without a floor, PHAT would amplify float32 rounding in empty bins.
_RELATIVE_FLOOR = 1e-5
_SILENCE = 1e-36
_SHAPES = 16
# Up to this many channels, each pair is its own fused loop; more would compile for too long.
_UNROLLED_CHANNELS = 8


def whiten(spectra: Spectra) -> Spectra:
    """X / |X|. PHAT factors as W_i conj(W_j), so channels are whitened, not the many pairs."""
    power = spectra.power
    floor = jnp.maximum(_RELATIVE_FLOOR**2 * power.max(axis=-1, keepdims=True), _SILENCE)
    scale = jax.lax.rsqrt(jnp.maximum(power, floor))
    return Spectra(spectra.real * scale, spectra.imag * scale)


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


@functools.cache
def _lag_bases(settings: FeatureSettings) -> tuple[np.ndarray, list[np.ndarray]]:
    """The cosine and sine columns of `irfft`, for lags from 0 up, in two factors.

    Over a short run of bins, all those columns turn by under a cycle, and so are mixtures of the
    same few shapes, to far below float32's rounding. The first factor is those shapes, and the
    second mixes them, run by run.
    """
    size = settings.fft_size
    run = max(_SHAPES, 1 << int(np.log2(size / settings.max_lag)))
    turns = np.outer(np.arange(size // 2), np.arange(settings.max_lag + 1)) / size
    columns = [2 / size * wave(2 * np.pi * turns) for wave in (np.cos, np.sin)]
    runs = [matrix.reshape(-1, min(run, size // 2), matrix.shape[1]) for matrix in columns]
    shapes = np.linalg.svd(np.hstack([part[0] for part in runs]))[0][:, :_SHAPES]
    mixtures = [(shapes.T @ part).reshape(-1, part.shape[2]).astype(np.float32) for part in runs]
    return shapes.astype(np.float32), mixtures


def correlate(spectra: Spectra, settings: FeatureSettings) -> jax.Array:
    """`(segments, pairs, lags)` from `(channels, segments, bins)`.

    The inverse FFT of R at lag t is Re(R)·cos - Im(R)·sin, whose first term is even in t and
    second odd. So thin matrix products give all the lags that are kept.
    """
    white = whiten(spectra)
    if settings.band_hz:
        frequencies_hz = np.fft.rfftfreq(settings.fft_size, 1 / settings.sample_rate)
        kept = (settings.band_hz[0] <= frequencies_hz) & (frequencies_hz <= settings.band_hz[1])
        white = Spectra(*(part * kept for part in white))
    cross = cross_spectra(Spectra(*(part[..., :-1] for part in white)))
    shapes, mixtures = _lag_bases(settings)

    def to_lags(part: jax.Array, mixture: np.ndarray) -> jax.Array:
        amounts = jnp.dot(part.reshape(-1, len(shapes)), shapes, precision=EXACT)
        lags = jnp.dot(amounts.reshape(-1, len(mixture)), mixture, precision=EXACT)
        return lags.reshape(*part.shape[:2], -1)

    even, odd = map(to_lags, cross, mixtures)
    # The two real bins count once, where the rest count twice.
    ends = cross_spectra(Spectra(*(part[..., :: settings.fft_size // 2] for part in white))).real
    signs = (-1.0) ** np.arange(settings.max_lag + 1)
    even += (ends[..., 1:] * signs - ends[..., :1]) / settings.fft_size
    return jnp.concatenate([(even + odd)[..., :0:-1], even - odd], axis=-1).swapaxes(0, 1)


def peak_lags(gcc: np.ndarray) -> np.ndarray:
    """Where each correlation peaks, to a fraction of a sample."""
    fine, lags = 16, gcc.shape[-1]
    return np.fft.irfft(np.fft.rfft(gcc), fine * lags).argmax(axis=-1) / fine - lags // 2


def gcc_kernel(chunk: jax.Array, settings: FeatureSettings) -> jax.Array:
    return correlate(segment_spectra(chunk, settings), settings)
