"""A simulated corpus. Its clips are rendered when they are read, always to the same samples."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.random import Generator

from sloclas_jax import parallel
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus.acoustics import Acoustics, open_acoustics
from sloclas_jax.corpus.clips import Clip, Corpus, digest_of, file_states
from sloclas_jax.corpus.noise import Noise, quick_normal
from sloclas_jax.corpus.sounds import Sound, list_sounds, loudest_stretch
from sloclas_jax.errors import require
from sloclas_jax.geometry import MicArray
from sloclas_jax.settings import SimulateSettings

BUILT_IN = SimulateSettings(azimuths_per_sound=12)
BUILT_IN_NAME = "the built-in simulated corpus"

_LEVEL = 10 ** (-32 / 20)
_MAX_PEAK = 0.98
_SIZE_STEP = 2048
# Independent streams of random numbers, so that adding noise leaves the rest as it was.
_LENGTH, _AZIMUTHS, _OFFSETS, _HISS, _NOISE = range(5)


class Studio:
    """Plays sounds to an array, as the settings describe."""

    def __init__(self, settings: SimulateSettings, array: MicArray | None = None) -> None:
        self.settings = settings
        self.sounds = list_sounds(settings)
        if any(sound.class_name for sound in self.sounds):
            for sound in self.sounds:
                require(sound.class_name, f"{sound.file}: has no class, though other sounds do")
        self.acoustics: Acoustics = open_acoustics(settings, array)
        asked = dict.fromkeys(azimuth % 360 for azimuth in settings.azimuths_deg or ())
        self.choices_deg = tuple(asked) or self.acoustics.ring_deg
        self.noise = Noise(settings.noise, settings, self.acoustics) if settings.noise else None
        self.dry = functools.lru_cache(maxsize=64)(self._dry)
        self.dry_spectrum = functools.lru_cache(maxsize=8)(self._dry_spectrum)
        self.arrival = functools.cache(self._arrival)

    def random(self, *key: int) -> Generator:
        return np.random.default_rng([self.settings.seed, *key])

    def stamp(self) -> str:
        used = [sound.file for sound in self.sounds if sound.file]
        labels = [(sound.class_name, sound.source, sound.fold) for sound in self.sounds]
        states = file_states(used + (self.noise.files if self.noise else []))
        return digest_of(self.settings, labels, states, self.acoustics.array, self.acoustics.stamp)

    def _dry(self, number: int) -> np.ndarray:
        rate = self.acoustics.sample_rate
        shortest_s, longest_s = self.settings.clip_s
        length = round(self.random(_LENGTH, number).uniform(shortest_s, longest_s) * rate)
        return loudest_stretch(self.sounds[number].mono(rate), length)

    def azimuths_deg(self, number: int) -> list[float]:
        drawn = self.random(_AZIMUTHS, number).permutation(self.choices_deg)
        drawn = np.sort(drawn[: self.settings.azimuths_per_sound])
        if self.settings.off_grid:
            offsets = self.random(_OFFSETS, number).integers(1, 5, len(drawn))
            # At the end of an arc of responses, the only way is back.
            ring_deg = self.acoustics.ring_deg
            ends = np.isin(drawn, ring_deg) & ~np.isin((drawn + 5) % 360, ring_deg)
            drawn = (drawn + np.where(ends, -offsets, offsets)) % 360
        return drawn.tolist()

    def rehearse(self) -> None:
        """Meets the errors that would stop a rendering half way, before anything is written."""
        asked = self.settings.noise_azimuths_deg if self.noise and not self.settings.diffuse else ()
        for azimuth_deg in (*asked, *(self.settings.azimuths_deg or self.azimuths_deg(0))):
            self.acoustics.response(azimuth_deg % 360, 0)
        for _ in parallel.ordered_map(Sound.check, filter(lambda sound: sound.file, self.sounds)):
            pass

    def _dry_spectrum(self, number: int, size: int) -> np.ndarray:
        return scipy.fft.rfft(self.dry(number), size)

    def _convolve(
        self, spectrum_at: Callable[[int], np.ndarray], samples: int, response: np.ndarray
    ) -> np.ndarray:
        length = samples + response.shape[1]
        # Coarse sizes let a sound's takes share its spectrum.
        size = _SIZE_STEP * scipy.fft.next_fast_len(math.ceil(length / _SIZE_STEP), real=True)
        spectra = scipy.fft.rfft(response, size)
        spectra *= spectrum_at(size)
        return scipy.fft.irfft(spectra, size)[:, :length]

    def play(self, dry: np.ndarray, azimuth_deg: float, room: int = 0) -> np.ndarray:
        """`(microphones, samples)`, to the end of the reverberation."""
        response = self.acoustics.response(azimuth_deg, room)
        return self._convolve(functools.partial(scipy.fft.rfft, dry), len(dry), response)

    def _arrival(self, azimuth_deg: float, room: int = 0) -> int:
        """How many samples pass before a sound from there is heard."""
        envelope = np.abs(self.acoustics.response(azimuth_deg, room)).max(axis=0)
        return int(np.argmax(envelope > envelope.max() / 4))

    def hiss(self, shape: tuple[int, ...], random: Generator) -> np.ndarray:
        hiss = quick_normal(shape, random)
        hiss /= draw_ratio(self.settings.sensor_snr_db, random)
        return hiss

    def record(self, mix: np.ndarray) -> Audio:
        """16 bits at a fixed level, lowered where it would clip. It overwrites `mix`."""
        mix *= 32768 * min(_LEVEL, _MAX_PEAK / max(mix.max(), -mix.min()))
        samples = np.empty(mix.shape[::-1], np.int16)
        for channel, row in enumerate(np.rint(mix, out=mix)):
            samples[:, channel] = row
        return Audio(samples, self.acoustics.sample_rate)

    def render(self, number: int, take: int, azimuth_deg: float) -> Audio:
        length, room = len(self.dry(number)), (number + take) % self.settings.rooms
        start = self.arrival(azimuth_deg, room)
        response = self.acoustics.response(azimuth_deg, room)[:, : start + length]
        mix = self._convolve(functools.partial(self.dry_spectrum, number), length, response)
        mix = mix[:, start : start + length]
        mix /= rms(mix)
        mix += self.hiss(mix.shape, self.random(_HISS, number, take))
        if self.noise:
            random = self.random(_NOISE, number, take)
            mix += self.noise.draw(length, random, room) / draw_ratio(self.settings.snr_db, random)
        return self.record(mix)

    def corpus(self) -> Corpus:
        clips, takes = [], {}
        for number, sound in enumerate(self.sounds):
            for take, azimuth_deg in enumerate(self.azimuths_deg(number)):
                path = _clip_path(sound, number, take)
                clips.append(Clip(path, azimuth_deg, sound.class_name, sound.source, sound.fold))
                takes[path] = (number, take, azimuth_deg)
        return Corpus(
            name="a simulated corpus",
            clips=clips,
            read=lambda path: self.render(*takes[path]),
            stamp=self.stamp,
            array=self.acoustics.array,
            simulated=True,
        )


def draw_ratio(range_db: tuple[float, ...], random: Generator) -> float:
    """A ratio of amplitudes."""
    return 10 ** (random.uniform(min(range_db), max(range_db)) / 20)


def rms(samples: np.ndarray) -> np.float32:
    return np.float32(np.sqrt(np.mean(np.square(samples))) + 1e-20)


def _clip_path(sound: Sound, number: int, take: int) -> str:
    folder, name = (
        re.sub(r"[^\w-]", "_", part)[:60] for part in (sound.class_name or "clips", sound.name)
    )
    return f"{folder}/{number:04d}_{name}_{take:02d}.wav"


def built_in_corpus() -> Corpus:
    return dataclasses.replace(Studio(BUILT_IN).corpus(), name=BUILT_IN_NAME)
