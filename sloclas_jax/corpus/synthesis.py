"""Ten classes of synthetic sound, modelled on the paper's.

Their pitches, decays and rhythms overlap, and each sound is coloured at random, so that no one
cue separates them.
"""

from collections.abc import Callable

import numpy as np
import scipy.signal
from numpy.random import Generator
from numpy.typing import ArrayLike

RATE_HZ = 48_000
_TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _struck(random: Generator, modes_hz: ArrayLike, decay_s: float) -> np.ndarray:
    """Damped modes, the higher dying sooner, under the click of the blow."""
    modes = np.array([mode for mode in np.ravel(modes_hz) if mode < RATE_HZ / 2], np.float32)
    time_s = _TIME_S[: int(8 * decay_s * RATE_HZ)].astype(np.float32)
    sound = random.normal(size=len(time_s)) * np.exp(-time_s / 0.004)
    for mode in modes:
        damping = np.sqrt(mode / modes.min()) / np.float32(decay_s)
        sound += (
            random.uniform(0.2, 1) * np.sin(2 * np.pi * mode * time_s) * np.exp(-damping * time_s)
        )
    return sound


def _repeated(random: Generator, sound: np.ndarray, onsets_s: np.ndarray) -> np.ndarray:
    blows = np.zeros(len(_TIME_S))
    blows[(onsets_s[onsets_s < _TIME_S[-1]] * RATE_HZ).astype(int)] = 1
    blows *= random.uniform(0.4, 1, len(blows))
    return scipy.signal.fftconvolve(blows, sound)[: len(blows)]


def _blown(random: Generator, pitch_hz: ArrayLike, harmonics: int, slope: float) -> np.ndarray:
    """Harmonics of a pitch that may move, with a little breath."""
    pitch = np.broadcast_to(pitch_hz, _TIME_S.shape)
    phase = (2 * np.pi * (np.cumsum(pitch) / RATE_HZ % 1)).astype(np.float32)
    sound = _log_uniform(random, 0.01, 0.1) * random.normal(size=len(phase))
    for number in range(1, min(harmonics, int(RATE_HZ / 2 / pitch.max())) + 1):
        sound += random.uniform(0.3, 1) * number**-slope * np.sin(number * phase)
    return sound


def _wobble(random: Generator, low_hz: float, high_hz: float) -> np.ndarray:
    return np.sin(2 * np.pi * (random.uniform(low_hz, high_hz) * _TIME_S + random.random()))


def _bells(random: Generator) -> np.ndarray:
    modes = _log_uniform(random, 900, 3000) * np.array([1, 2, 2.4, 3, 4.2, 5.4])
    bell = _struck(random, modes * random.normal(1, 0.02, 6), random.uniform(0.1, 0.5))
    return _repeated(random, bell, np.cumsum(random.uniform(0.05, 0.35, 12)))


def _bottles(random: Generator) -> np.ndarray:
    modes = _log_uniform(random, 700, 2800) * np.array([1, 2.8, 5.4]) * random.normal(1, 0.05, 3)
    clink = _struck(random, modes, random.uniform(0.02, 0.15))
    return _repeated(random, clink, np.cumsum(random.uniform(0.15, 0.7, 6)))


def _buzzer(random: Generator) -> np.ndarray:
    buzz = _blown(random, _log_uniform(random, 110, 700), 40, random.uniform(0.2, 0.9))
    return buzz * (_wobble(random, 0.5, 3) > -0.8)


def _cymbals(random: Generator) -> np.ndarray:
    decay_s = random.uniform(0.15, 0.8)
    crash = _struck(random, random.uniform(random.uniform(500, 3000), 14000, 40), decay_s)
    return crash + random.normal(size=len(crash)) * np.exp(-_TIME_S[: len(crash)] / decay_s)


def _horn(random: Generator) -> np.ndarray:
    pitch = _log_uniform(random, 220, 800) * (1 + 0.02 * _wobble(random, 0.3, 2))
    return _blown(random, pitch, 20, random.uniform(0.6, 1.5)) * (1.2 + _wobble(random, 0.3, 1.5))


def _metal(random: Generator) -> np.ndarray:
    modes = _log_uniform(random, 400, 2000) * np.cumsum(random.uniform(0.3, 1.2, 12))
    clang = _struck(random, modes, random.uniform(0.05, 0.4))
    return _repeated(random, clang, np.cumsum(random.uniform(0.2, 0.9, 4)))


def _particle(random: Generator) -> np.ndarray:
    grain = _struck(random, random.uniform(1200, 9000, 5), random.uniform(0.002, 0.02))
    gaps_s = random.exponential(_log_uniform(random, 0.003, 0.06), 600)
    return _repeated(random, grain, np.cumsum(gaps_s))


def _phone(random: Generator) -> np.ndarray:
    step = random.uniform(0.1, 0.35) * (_wobble(random, 6, 22) > 0)
    return _blown(random, _log_uniform(random, 500, 2200) * (1 + step), 9, random.uniform(0.8, 2))


def _ring(random: Generator) -> np.ndarray:
    modes = _log_uniform(random, 1000, 3500) * np.array([1, 1.2, 2.3, 2.8, 4.1])
    gong = _struck(random, modes * random.normal(1, 0.03, 5), random.uniform(0.08, 0.4))
    return _repeated(random, gong, np.arange(0, 2, random.uniform(0.035, 0.12)))


def _whistle(random: Generator) -> np.ndarray:
    pitch = _log_uniform(random, 1100, 3600) * (
        1 + random.uniform(0, 0.08) * _wobble(random, 2, 40)
    )
    return _blown(random, pitch, 4, random.uniform(1.5, 3)) * (1.5 + _wobble(random, 0.3, 2))


_RECIPES: dict[str, Callable[[Generator], np.ndarray]] = {
    "bells": _bells,
    "bottles": _bottles,
    "buzzer": _buzzer,
    "cymbals": _cymbals,
    "horn": _horn,
    "metal": _metal,
    "particle": _particle,
    "phone": _phone,
    "ring": _ring,
    "whistle": _whistle,
}
CLASSES = tuple(_RECIPES)


def synthesise(class_name: str, random: Generator) -> np.ndarray:
    """Up to two seconds of mono sound at `RATE_HZ`, peaking at 1."""
    tilt = random.uniform(-0.6, 0.8)
    sound = scipy.signal.lfilter([1], [1, -tilt], _RECIPES[class_name](random))
    return (sound / np.abs(sound).max()).astype(np.float32)
