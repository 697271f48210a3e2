"""Adding noise to clips that are already recorded."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake, read_clip
from sloclas_jax.corpus.noise import COLOURS, coloured_spectrum, looped
from sloclas_jax.corpus.recorded_noise import read_noise
from sloclas_jax.corpus.simulation import rms
from sloclas_jax.errors import InputError
from sloclas_jax.geometry import MicArray
from sloclas_jax.settings import SimulateSettings

# Gives `(samples, microphones)` of a given length.
NoiseSource = Callable[[int, Generator], np.ndarray]


def open_noise(name: str, corpus: Corpus, intake: Intake, array: MicArray | None) -> NoiseSource:
    if name in COLOURS:
        if array is None:
            raise InputError(f"--noise={name} needs the array's geometry; give recordings instead")
        return _plane_waves(name, array, intake.sample_rate)
    recordings = read_noise(name, corpus, intake, training=False)
    return lambda length, random: looped(recordings, length, random)


def _plane_waves(colour: str, array: MicArray, sample_rate: int) -> NoiseSource:
    """Far, anechoic noise from one of the azimuths that SLoClas recorded noise at."""

    def draw(length: int, random: Generator) -> np.ndarray:
        spectrum, size = coloured_spectrum(colour, length, sample_rate, random)
        azimuth_deg = random.choice(SimulateSettings.noise_azimuths_deg, 1)
        # The first pairs are those of microphone 0 with each of the others.
        lags = array.phases(np.fft.rfftfreq(size, 1 / sample_rate), azimuth_deg)[
            0, : len(array) - 1
        ]
        shifted = spectrum * np.exp(-1j * np.pad(lags, ((1, 0), (0, 0))))
        return np.fft.irfft(shifted, size).T[:length]

    return draw


def with_noise(corpus: Corpus, intake: Intake, noise: NoiseSource, snr_db: float) -> Corpus:
    """The clips as `intake` takes them, each with noise that is the same at any SNR."""
    numbers = {clip.path: number for number, clip in enumerate(corpus.clips)}

    def read(path: str) -> Audio:
        clean = as_float(read_clip(corpus, corpus.clips[numbers[path]], intake)[0])
        added = noise(len(clean), np.random.default_rng(numbers[path]))
        mix = clean + added * (rms(clean) / rms(added) / 10 ** (snr_db / 20))
        # Whoever reads this puts swapped ears right again.
        array = intake.channels.array
        return Audio(mix[:, ::-1] if array and array.swapped else mix, intake.sample_rate)

    return dataclasses.replace(corpus, read=read)
