"""Long scenes: still sources that sound in turn, or one source that moves."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sloclas_jax import parallel, tables
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus import folder, tracks
from sloclas_jax.corpus.clips import Clip
from sloclas_jax.corpus.simulation import Studio, draw_ratio, rms
from sloclas_jax.errors import require

SOUNDS = "sounds.csv"
_SCENE, _ORDER = 100, 101
# A sound keeps out of this share of its turn at either end, so that neighbours stay apart.
_MARGIN = 0.1
_WIDEST_FADE_DEG = 30


class Cue(NamedTuple):
    """When one sound plays, and from where, if it stands still."""

    sound: int
    start_s: float
    end_s: float
    azimuth_deg: float | None


class Scene(NamedTuple):
    audio: Audio
    track: tracks.Track
    cues: list[Cue]


def render_scene(studio: Studio, number: int, order: Iterator[int]) -> Scene:
    """A steady background at a power of 1, under the sounds that `order` names."""
    settings, random = studio.settings, studio.random(_SCENE, number)
    assert settings.scene_s is not None
    length = round(settings.scene_s * studio.acoustics.sample_rate)
    shape = (len(studio.acoustics.response(studio.choices_deg[0], 0)), length)
    mix = studio.hiss(shape, random)
    if studio.noise and settings.yaw_deg and not settings.diffuse:
        from_deg = random.choice(settings.noise_azimuths_deg)
        noise = _play_turning(studio, studio.noise.mono(length, random), 0, from_deg)
        _add(mix, 0, noise / rms(noise))
    elif studio.noise:
        mix += studio.noise.draw(length, random)
    add = _add_still_sources if settings.motion == "still" else _add_moving_source
    track, cues = add(studio, mix, order, random)
    if settings.yaw_deg:
        track = track.at(np.arange(0, settings.scene_s + tracks.STEP_S, tracks.STEP_S))
        track = track._replace(head_yaw_deg=_yaw_deg(studio, track.time_s).round(3))
    return Scene(studio.record(mix), track, cues)


def _yaw_deg(studio: Studio, time_s: np.ndarray) -> np.ndarray:
    return tracks.swing_deg(time_s, studio.settings.yaw_deg, studio.settings.yaw_period_s)


def _play_turning(studio: Studio, dry: np.ndarray, start: int, azimuth_deg: Any) -> np.ndarray:
    """A sound from one azimuth, or from one for each sample, as the head hears it from `start`."""
    time_s = (start + np.arange(len(dry))) / studio.acoustics.sample_rate
    ring_deg = tuple({*studio.acoustics.ring_deg, *studio.choices_deg})
    fades = _cross_fades(dry, azimuth_deg - _yaw_deg(studio, time_s), ring_deg)
    microphones, taps = studio.acoustics.response(studio.choices_deg[0], 0).shape
    wet = np.zeros((microphones, len(dry) + taps), np.float32)
    for place, part in parallel.ordered_map(lambda f: (f[0], studio.play(f[1], f[2])), fades):
        _add(wet, place, part)
    return wet


def _level(studio: Studio, random: Generator) -> float:
    return draw_ratio(studio.settings.snr_db, random) if studio.noise else 1.0


def _add(mix: np.ndarray, start: int, wet: np.ndarray) -> None:
    room = mix[:, start : start + wet.shape[1]]
    room += wet[:, : room.shape[1]]


def _add_still_sources(
    studio: Studio, mix: np.ndarray, order: Iterator[int], random: Generator
) -> tuple[tracks.Track, list[Cue]]:
    rate = studio.acoustics.sample_rate
    count = max(1, round(studio.settings.sounds_per_minute * mix.shape[1] / rate / 60))
    turn, cues = mix.shape[1] // count, []
    usable = round((1 - 2 * _MARGIN) * turn)
    for index, sound in enumerate(itertools.islice(order, count)):
        dry = studio.dry(sound)[:usable]
        start = round((index + _MARGIN) * turn + random.uniform(0, usable - len(dry)))
        azimuth_deg = float(random.choice(studio.azimuths_deg(sound)))
        if studio.settings.yaw_deg:
            wet = _play_turning(studio, dry, start, azimuth_deg)
        else:
            wet = studio.play(dry, azimuth_deg)
        wet = wet[:, studio.arrival(azimuth_deg) :]
        _add(mix, start, wet * (_level(studio, random) / rms(wet[:, : len(dry)])))
        cues.append(Cue(sound, start / rate, (start + len(dry)) / rate, azimuth_deg))
    # Each azimuth holds for its whole turn.
    time_s = (np.arange(count)[:, None] + [0, 0.99]).ravel() * turn / rate
    return tracks.Track(time_s, np.repeat(np.array([cue.azimuth_deg for cue in cues]), 2)), cues


def _add_moving_source(
    studio: Studio, mix: np.ndarray, order: Iterator[int], random: Generator
) -> tuple[tracks.Track, list[Cue]]:
    settings, rate, length = studio.settings, studio.acoustics.sample_rate, mix.shape[1]
    dry, cues, start = np.zeros(length, np.float32), [], 0
    while start < length:
        sound = next(order)
        piece = studio.dry(sound)
        _add(dry[None], start, piece[None] / rms(piece))
        cues.append(Cue(sound, start / rate, min(start + len(piece), length) / rate, None))
        start += len(piece)
    time_s = np.arange(length) / rate
    if settings.motion == "sweep":
        track = tracks.sweep(length / rate, settings.speed_deg_s, random)
    else:
        track, distances_m = tracks.walk(length / rate, settings.distance_m, random)
        dry /= np.interp(time_s, track.time_s, distances_m)
    wet = _play_turning(studio, dry, 0, track.at(time_s).azimuth_deg)[:, :length]
    mix += wet * (_level(studio, random) / rms(wet))
    return track, cues


def _cross_fades(
    dry: np.ndarray, azimuth_deg: np.ndarray, grid_deg: tuple[float, ...]
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Shares a moving sound between the two nearest responses: a start, a piece and its azimuth."""
    ring = np.array([*sorted(grid_deg), min(grid_deg) + 360])
    place = np.interp((azimuth_deg - ring[0]) % 360 + ring[0], ring, np.arange(len(ring)))
    below = np.minimum(place.astype(int), len(ring) - 2)
    require(
        np.diff(ring)[below].max() <= _WIDEST_FADE_DEG,
        f"a moving source or head needs a response every {_WIDEST_FADE_DEG}° or less on its way",
    )
    edges = [0, *(np.flatnonzero(np.diff(below)) + 1).tolist(), len(dry)]
    for start, stop in itertools.pairwise(edges):
        share = (place[start:stop] - below[start]).astype(np.float32)
        yield start, dry[start:stop] * (1 - share), float(ring[below[start]])
        yield start, dry[start:stop] * share, sorted(grid_deg)[(below[start] + 1) % len(grid_deg)]


def shuffled_sounds(studio: Studio) -> Iterator[int]:
    return itertools.cycle(studio.random(_ORDER).permutation(len(studio.sounds)).tolist())


def write_scenes(studio: Studio, out: Path) -> None:
    """A corpus of scenes with their tracks, and a table of every sound in them."""
    order, clips, played = shuffled_sounds(studio), [], []
    for number in range(studio.settings.scenes):
        scene = render_scene(studio, number, order)
        path, track = f"scene{number:03d}.wav", f"tracks/scene{number:03d}.csv"
        folder.write_wav(out / path, scene.audio)
        tracks.write_track(out / track, scene.track)
        clips.append(Clip(path, round(float(scene.track.azimuth_deg[0]), 3), track=track))
        for index, start_s, end_s, azimuth_deg in scene.cues:
            sound = studio.sounds[index]
            times = round(start_s, 3), round(end_s, 3)
            played.append((path, *times, azimuth_deg, sound.class_name, sound.source))
    header = ["file", "start_s", "end_s", "azimuth_deg", "class", "source"]
    tables.write_table(out / SOUNDS, header, played)
    folder.write_description(out, clips, studio.acoustics.array)
