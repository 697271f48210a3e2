"""The playback file and its cue sheet: a sweep, then the sounds, then the sweep reversed."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sloclas_jax import parallel, tables
from sloclas_jax.audio.reading import read_audio
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.folder import write_wav
from sloclas_jax.corpus.sounds import Sound, loudest_stretch
from sloclas_jax.errors import require

PLAYBACK, CUES = "playback.wav", "cues.csv"
RATE_HZ = 48_000
SWEEP, SOUND, END = "sweep", "sound", "end"
SWEEP_BAND_HZ, _SWEEP_S, _END_S = (20.0, 22_000.0), 4.0, 1.0
# The silence before the sweep, and after it, where the room's decay is heard.
LEAD_S, DECAY_S = 1.0, 2.5
_LEVEL, _PEAK, _FADE_S = 0.1, 0.9, 0.002
# A sound's ends are trimmed to where it is within this share of its peak.
_AUDIBLE = 0.01


class Cue(NamedTuple):
    """One stretch of the playback file."""

    kind: str
    start_s: float
    end_s: float
    class_name: str | None = None
    source: str | None = None
    fold: str | None = None


@dataclasses.dataclass(frozen=True)
class Playback:
    audio: Audio
    cues: list[Cue]

    def samples_of(self, cue: Cue) -> np.ndarray:
        start, stop = (round(s * self.audio.sample_rate) for s in (cue.start_s, cue.end_s))
        return as_float(self.audio.samples[start:stop, 0])


def _faded(sound: np.ndarray, fade_s: float) -> np.ndarray:
    steps = np.arange(len(sound))
    edge = (np.minimum(steps, steps[::-1]) / (fade_s * RATE_HZ)).clip(max=1)
    return sound * np.sin(np.pi / 2 * edge) ** 2


def stretched_pulse(duration_s: float) -> np.ndarray:
    """The logarithmic kind, which puts a loudspeaker's distortion before the response."""
    low_hz, high_hz = SWEEP_BAND_HZ
    e_fold_s = duration_s / np.log(high_hz / low_hz)
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    return 0.3 * _faded(np.sin(2 * np.pi * low_hz * e_fold_s * np.expm1(time_s / e_fold_s)), 0.02)


def _prepared(sound: Sound, longest_s: float) -> np.ndarray:
    dry = loudest_stretch(sound.mono(RATE_HZ), round(longest_s * RATE_HZ))
    dry = dry - dry.mean()
    require(dry.any(), f"{sound.file}: is silent, so it has no direction to label")
    heard = np.flatnonzero(np.abs(dry) >= _AUDIBLE * np.abs(dry).max())
    margin = round(_FADE_S * RATE_HZ)
    dry = _faded(np.pad(dry[heard[0] : heard[-1] + 1], margin), _FADE_S)
    return dry * min(_LEVEL / dry.std(), _PEAK / np.abs(dry).max())


def compose(sounds: list[Sound], *, longest_s: float, gap_s: float) -> Playback:
    """Classes take turns, so that a take that stops early still has some of each."""
    order = np.random.default_rng(0).permutation(len(sounds))
    sounds = [sounds[number] for number in order]
    dry = parallel.ordered_map(lambda sound: _prepared(sound, longest_s), sounds)
    items = [
        (Cue(SWEEP, 0, 0), stretched_pulse(_SWEEP_S), DECAY_S),
        *(
            (Cue(SOUND, 0, 0, s.class_name, s.source, s.fold), d, gap_s)
            for s, d in zip(sounds, dry, strict=True)
        ),
        (Cue(END, 0, 0), stretched_pulse(_END_S)[::-1], gap_s),
    ]
    pieces, cues, start = [np.zeros(round(LEAD_S * RATE_HZ), np.int16)], [], round(LEAD_S * RATE_HZ)
    for cue, samples, silence_s in items:
        cues.append(
            cue._replace(
                start_s=round(start / RATE_HZ, 6), end_s=round((start + len(samples)) / RATE_HZ, 6)
            )
        )
        pieces.append(
            np.pad(np.rint(samples * 32768).astype(np.int16), (0, round(silence_s * RATE_HZ)))
        )
        start += len(pieces[-1])
    return Playback(Audio(np.concatenate(pieces)[:, None], RATE_HZ), cues)


def save(playback: Playback, folder: Path) -> None:
    write_wav(folder / PLAYBACK, playback.audio)
    header = ["kind", "start_s", "end_s", "class", "source", "fold"]
    tables.write_table(folder / CUES, header, playback.cues)


def load(folder: Path) -> Playback:
    audio, cues = read_audio(folder / PLAYBACK), list[Cue]()
    for row in tables.read_table(folder / CUES, required=["kind", "start_s", "end_s"]):
        cue = Cue(row.cells["kind"].lower(), row.number("start_s"), row.number("end_s"))
        require(cue.kind in (SWEEP, SOUND, END), f"{row.where}: kind must be sweep, sound or end")
        after_s = cues[-1].end_s if cues else 0
        require(
            after_s <= cue.start_s < cue.end_s <= len(audio.samples) / audio.sample_rate,
            f"{row.where}: its times overlap the line before, or lie outside {PLAYBACK}",
        )
        if cue.kind == SOUND:
            labels = row.label("class"), row.text("source") or str(len(cues)), row.label("fold")
            cue = Cue(*cue[:3], *labels)
        cues.append(cue)
    return Playback(audio, cues)
