"""Loops of noise, as an array would hear it, for augmentation to draw on."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.random import Generator

from sloclas_jax.geometry import SPEED_OF_SOUND_M_S, MicArray, unit_vectors
from sloclas_jax.settings import FeatureSettings

_NOISES, _ROWS = 192, 8
_RECORDED_SHARE, _HISS_SHARE, _DIFFUSE_SHARE = 0.75, 0.12, 0.2
_ECHOES, _OVERSAMPLING = 200, 8
_LOWEST_HZ = 20.0


def make_noises(
    recordings: Sequence[np.ndarray],
    array: MicArray | None,
    microphones: int,
    settings: FeatureSettings,
    random: Generator,
) -> np.ndarray:
    """`(noises, channels, rows, hop)`, each of unit power.

    A recording is `(samples, channels)`: the array's own, or one channel to play in made-up rooms.
    """
    length, noises = _ROWS * settings.hop, []
    for _ in range(_NOISES):
        if recordings and random.random() < _RECORDED_SHARE:
            noise = _loop(recordings[int(random.integers(len(recordings)))], length, random)
            spectra = scipy.fft.rfft(noise)
        else:
            channels = microphones if random.random() < _HISS_SHARE else 1
            spectra = _coloured(channels, length, settings.sample_rate, random)
        if len(spectra) == 1:
            spectra = spectra * _room(array, microphones, length, settings, random)
        noise = scipy.fft.irfft(spectra, length)
        noises.append(noise / (np.sqrt(np.mean(noise**2)) + 1e-20))
    return np.reshape(noises, (_NOISES, microphones, _ROWS, -1)).astype(np.float32)


def _loop(recording: np.ndarray, length: int, random: Generator) -> np.ndarray:
    """A random stretch, whose end fades into its start."""
    fade = length // 16
    places = (random.integers(len(recording)) + np.arange(length + fade)) % len(recording)
    stretch, angle = recording[places].T, np.linspace(0, np.pi / 2, fade)
    stretch[:, :fade] = stretch[:, :fade] * np.sin(angle) + stretch[:, length:] * np.cos(angle)
    return stretch[:, :length]


def _coloured(channels: int, length: int, sample_rate: int, random: Generator) -> np.ndarray:
    """Spectra from white to brown, with broad bumps."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(length, 1 / sample_rate), _LOWEST_HZ) / _LOWEST_HZ)
    knots = np.arange(0, 14, 1.5)
    shape_db = random.uniform(-6, 0) * knots + random.normal(0, random.uniform(0, 3), len(knots))
    white = random.standard_normal((channels, 2 * len(octaves)), np.float32).view(np.complex64)
    return white * (10 ** (np.interp(octaves, knots, shape_db) / 20)).astype(np.float32)


def _room(
    array: MicArray | None,
    microphones: int,
    length: int,
    settings: FeatureSettings,
    random: Generator,
) -> np.ndarray:
    """`(microphones, bins)`: echoes from all round, after a direct path unless it is diffuse."""
    sample_rate = settings.sample_rate
    delays_s = np.sort(random.exponential(0.03, _ECHOES))
    gains = random.normal(size=_ECHOES) * np.exp(-delays_s / 0.03)
    elevations_deg = np.degrees(np.arcsin(random.uniform(-1, 1, _ECHOES)))
    if random.random() > _DIFFUSE_SHARE:
        direct_db = random.triangular(-9, -6, 15)
        gains[0], elevations_deg[0] = (
            np.linalg.norm(gains) * 10 ** (direct_db / 20),
            random.normal(0, 10),
        )
    if array:
        towards = unit_vectors(random.uniform(0, 360, _ECHOES), elevations_deg)
        leads = np.array(array.positions_m) @ towards.T / SPEED_OF_SOUND_M_S * sample_rate
    else:
        leads = random.uniform(-0.4, 0.4, (microphones, _ECHOES)) * settings.max_lag
    # Each arrival is placed to an eighth of a sample.
    taps = np.rint((delays_s * sample_rate - leads) * _OVERSAMPLING).astype(int)
    responses = np.zeros((microphones, length * _OVERSAMPLING), np.float32)
    np.add.at(responses, (np.arange(microphones)[:, None], taps % responses.shape[1]), gains)
    return scipy.fft.rfft(responses)[:, : length // 2 + 1]
