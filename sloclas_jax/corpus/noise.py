"""Noise for a simulation: synthetic or recorded, from one azimuth or from all around."""

import functools
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.signal
import scipy.special
from numpy.random import Generator

from sloclas_jax.corpus.acoustics import Acoustics
from sloclas_jax.corpus.sounds import find_sounds
from sloclas_jax.errors import InputError
from sloclas_jax.settings import SimulateSettings

COLOURS = {"white": 0.0, "pink": 0.5}
_LOWEST_HZ = 20.0
_MIXING_TAPS = 2048
_QUANTILES = scipy.special.ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


def quick_normal(shape: tuple[int, ...], random: Generator) -> np.ndarray:
    """Gaussian noise out to 4.3 deviations, from a table: 16 random bits a sample."""
    noise = np.empty(shape, np.float32)
    for row in noise.reshape(-1, shape[-1]):
        draws = random.bit_generator.random_raw(len(row) // 4 + 1).view(np.uint16)
        _QUANTILES.take(draws[: len(row)], out=row, mode="wrap")
    return noise


def coloured_spectrum(
    colour: str, length: int, sample_rate: int, random: Generator
) -> tuple[np.ndarray, int]:
    """The spectrum of at least `length` samples of noise, and their number."""
    size = scipy.fft.next_fast_len(length, real=True)
    frequencies_hz = np.fft.rfftfreq(size, 1 / sample_rate).astype(np.float32)
    shape = np.maximum(frequencies_hz, _LOWEST_HZ) ** -COLOURS[colour]
    return random.standard_normal(2 * len(shape), np.float32).view(np.complex64) * shape, size


def looped(recordings: list[np.ndarray], length: int, random: Generator) -> np.ndarray:
    """A random stretch of one of some recordings, which repeats if it must."""
    recording = recordings[random.integers(len(recordings))]
    return recording[(random.integers(len(recording)) + np.arange(length)) % len(recording)]


class Noise:
    """Draws `(microphones, samples)` of the noise that the settings describe."""

    def __init__(self, name: str, settings: SimulateSettings, acoustics: Acoustics) -> None:
        self._name, self._settings, self._acoustics = name, settings, acoustics
        sounds = [] if name in COLOURS else find_sounds(Path(name))
        self.files = [sound.file for sound in sounds if sound.file]
        self._recordings = [sound.mono(acoustics.sample_rate) for sound in sounds]

    def draw(self, length: int, random: Generator, room: int = 0) -> np.ndarray:
        """At a mean power of 1."""
        if self._settings.diffuse:
            paths = self._diffuse_mixing
        else:
            azimuth_deg = random.choice(self._settings.noise_azimuths_deg) % 360
            paths = self._acoustics.response(float(azimuth_deg), room)[None]
        # Convolving "valid" leaves no fade-in.
        noise = np.sum(
            [
                scipy.signal.oaconvolve(
                    self.mono(length + path.shape[1] - 1, random)[None], path, "valid", axes=1
                )
                for path in paths
            ],
            axis=0,
        )
        return noise / (np.sqrt(np.mean(noise**2)) + 1e-20)

    def mono(self, length: int, random: Generator) -> np.ndarray:
        if self._recordings:
            return looped(self._recordings, length, random)
        spectrum, size = coloured_spectrum(self._name, length, self._acoustics.sample_rate, random)
        return scipy.fft.irfft(spectrum, size)[:length]

    @functools.cached_property
    def _diffuse_mixing(self) -> np.ndarray:
        """`(inputs, microphones, taps)`: filters that give independent noises the coherence of a
        diffuse field. The symmetric square root is smooth over frequency, so they are short.
        """
        array = self._acoustics.array
        if array is None:
            raise InputError("--diffuse needs the array's geometry; give --array")
        frequencies_hz = np.fft.rfftfreq(_MIXING_TAPS, 1 / self._acoustics.sample_rate)
        values, vectors = np.linalg.eigh(array.diffuse_coherence(frequencies_hz))
        root = np.einsum("fik,fk,fjk->ijf", vectors, np.sqrt(values.clip(0)), vectors)
        filters = np.fft.fftshift(np.fft.irfft(root), axes=-1)
        return (filters * scipy.signal.get_window("hann", _MIXING_TAPS)).astype(np.float32)
