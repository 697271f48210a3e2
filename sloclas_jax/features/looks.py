"""What `slcnet_plus` hears: two spatial covariances and a mel spectrogram, from one STFT.

A covariance of M channels is M² real *entries*: each channel's power, then the real parts of the
pairs' cross-spectra, then their imaginary parts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import SILENCE, Bands, Grid, make_grid, top_hz
from sloclas_jax.features.framing import EXACT, Spectra, frame_spectra, total
from sloclas_jax.features.gcc import cross_spectra
from sloclas_jax.features.mfcc import FRAMES_PER_SEGMENT, mel_edges_hz, mel_filters
from sloclas_jax.settings import FeatureSettings

MEL_BANDS = 64
# A bin is an onset once it has this many times the power that these shares of the last frames had.
_LEAP, _MEMORY = 16.0, (0.1, 0.2, 0.3, 0.4)
# Further below a frame's mean than this, a bin holds only leakage and rounding.
_RELATIVE_FLOOR = 1e-9


class Looks(NamedTuple):
    """For each segment.

    `plain` is the covariance of the middle 8 frames, as `(entries, bands)`. `onset` gives each bin
    of each frame a vote from 0 to 1, by how sharply it rose: such a bin holds direct sound, since
    its echoes have yet to come. `mel` is the power of all 16 frames, as `(frames, mel bands)`.
    """

    plain: jax.Array
    onset: jax.Array
    mel: jax.Array

    def bands(self) -> Bands:
        entries = self.plain.swapaxes(0, 1)
        channels = round(len(entries) ** 0.5)
        return Bands.from_sums(entries[:channels], *jnp.split(entries[channels:], 2))


def grid_of(settings: FeatureSettings) -> Grid:
    rate = settings.sample_rate
    return make_grid(rate, settings.frame_fft_size, settings.max_lag / rate, settings.band_hz)


def mel_centres_hz(settings: FeatureSettings) -> np.ndarray:
    return mel_edges_hz(top_hz(settings.sample_rate), MEL_BANDS)[1:-1]


def _onset_votes(chunk: jax.Array, power: jax.Array, settings: FeatureSettings) -> jax.Array:
    """`(frames, bins)` for all frames but the first and last four."""
    count = len(power) - FRAMES_PER_SEGMENT
    now = power[len(_MEMORY) :][:count]
    past = total(share * power[age:][:count] for age, share in enumerate(_MEMORY))
    floor = _RELATIVE_FLOOR * now.mean(axis=-1, keepdims=True) + SILENCE
    # Where a clip was cut is a click on all channels at once, which no bin may vote for.
    ticks = chunk.reshape(len(chunk), -1, settings.tick)
    live = ticks[..., :2].any(axis=(0, 2)) & ticks[..., -2:].any(axis=(0, 2))
    uncut = live[:count] & live[len(_MEMORY) + 1 :][:count]
    return uncut[:, None] * (now / (now + _LEAP * past + floor)) ** 4


def looks_kernel(chunk: jax.Array, settings: FeatureSettings) -> Looks:
    grid, spectra = grid_of(settings), frame_spectra(chunk, settings)
    edges_hz = mel_edges_hz(top_hz(settings.sample_rate), MEL_BANDS)
    used = Spectra(*(part[..., : int(edges_hz[-1] / grid.bin_hz) + 1] for part in spectra))
    power = total(used.power) / len(chunk)
    filters = mel_filters(edges_hz, settings)[: power.shape[1]]
    mel = jnp.dot(power, filters / filters.max(axis=0), precision=EXACT)
    mel = mel.reshape(-1, FRAMES_PER_SEGMENT, MEL_BANDS)

    def by_band(values: jax.Array) -> jax.Array:
        """`(..., segments, looks, bands)`. A sum along the last axis would not vectorise."""
        cells = values.reshape(*values.shape[:-2], -1, FRAMES_PER_SEGMENT, grid.bands, grid.width)
        return cells.swapaxes(-1, -2).reshape(*cells.shape[:-3], -1, grid.bands)

    power = power[:, grid.bins]
    scale = by_band(_onset_votes(chunk, power, settings) / (power[4:-4] + SILENCE))
    middle = Spectra(*(by_band(part[:, 4:-4, grid.bins]) for part in used))
    middle, scale = jax.lax.optimization_barrier((middle, scale))
    entries = jnp.concatenate([middle.power, *cross_spectra(middle)])
    # As a reduction, this weighted sum would take XLA's CPU backend ten times as long.
    onset = total(entries[:, :, look] * scale[:, look] for look in range(scale.shape[1]))
    plain, onset = entries.sum(axis=2).swapaxes(0, 1), onset.swapaxes(0, 1)
    return Looks(plain, onset, jnp.concatenate([mel[:-1], mel[1:]], axis=1))
