"""The dry, mono sounds that a simulation plays."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sloclas_jax import tables
from sloclas_jax.audio.reading import find_audio, read_audio
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus import synthesis
from sloclas_jax.corpus.folder import LABELS, file_named_in
from sloclas_jax.errors import require
from sloclas_jax.settings import SimulateSettings

_SYNTHETIC_FOLDS = 4


@dataclasses.dataclass(frozen=True)
class Sound:
    name: str
    class_name: str | None
    source: str
    fold: str | None
    load: Callable[[], Audio]
    file: Path | None = None

    def check(self) -> Audio:
        """The sound as one channel, which must not be silent."""
        audio = self.load()
        mono = as_float(audio.samples).mean(axis=1, keepdims=True)
        require(mono.any(), f"{self.file}: is silent, so it has no direction to label")
        return Audio(mono, audio.sample_rate)

    def mono(self, sample_rate: int) -> np.ndarray:
        return resample(self.check(), sample_rate)[:, 0]


def list_sounds(settings: SimulateSettings) -> list[Sound]:
    """The sounds that the settings name, or synthetic ones."""
    sounds = find_sounds(Path(settings.sounds)) if settings.sounds else _synthetic(settings)
    if settings.fold is not None:
        sounds = [sound for sound in sounds if sound.fold == settings.fold]
        require(sounds, f"{settings.sounds or 'synthetic sounds'}: none in fold {settings.fold}")
    return sounds


def find_sounds(location: Path) -> list[Sound]:
    """The sounds in a labels file, in folders named for their class, or in one audio file."""
    require(location.exists(), f"{location}: no such file or folder")
    table = location / LABELS if location.is_dir() else location
    if table.is_file() and table.suffix.lower() in (".csv", ".tsv", ".txt"):
        sounds = []
        for row in tables.read_table(table, required=["path"]):
            name = file_named_in(row, "path", table.parent)
            labels = row.label("class"), row.text("source") or name, row.label("fold")
            sounds.append(_from_file(table.parent / name, *labels))
        return sounds
    if location.is_file():
        return [_from_file(location, None, location.name, None)]
    paths = [path.relative_to(location) for path in find_audio(location)]
    require(paths, f"{location}: holds no audio files")
    return [
        _from_file(
            location / path, path.parts[0] if path.parts[1:] else None, path.as_posix(), None
        )
        for path in paths
    ]


def _from_file(file: Path, class_name: str | None, source: str, fold: str | None) -> Sound:
    return Sound(file.stem, class_name, source, fold, functools.partial(read_audio, file), file)


def _synthetic(settings: SimulateSettings) -> list[Sound]:
    def load(class_name: str, number: int) -> Audio:
        # Not `settings.seed`: one source name is one sound in every corpus.
        random = np.random.default_rng([synthesis.CLASSES.index(class_name), number])
        return Audio(synthesis.synthesise(class_name, random)[:, None], synthesis.RATE_HZ)

    return [
        Sound(
            name=f"{class_name}{number}",
            class_name=class_name,
            source=f"{class_name}{number}",
            fold=str(number % _SYNTHETIC_FOLDS + 1),
            load=functools.partial(load, class_name, number),
        )
        for class_name in synthesis.CLASSES
        for number in range(settings.sounds_per_class)
    ]


def loudest_stretch(sound: np.ndarray, length: int) -> np.ndarray:
    """The `length` samples with the most energy; all of a shorter sound.

    >>> loudest_stretch(np.array([1.0, 0.0, 2.0, 3.0, 1.0]), 2)
    array([2., 3.])
    """
    if len(sound) <= length:
        return sound
    energy = np.concatenate([[0], np.cumsum(np.square(sound, dtype=float))])
    start = int(np.argmax(energy[length:] - energy[:-length]))
    return sound[start : start + length].copy()
