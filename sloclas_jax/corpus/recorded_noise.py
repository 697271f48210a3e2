"""Recordings of noise, to train with or to test in."""

import dataclasses
from pathlib import Path

import numpy as np

from sloclas_jax.audio.reading import find_audio, read_audio
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.corpus.ingest import Intake, read_clip
from sloclas_jax.errors import require

# Of all the recordings together, so that a large folder does not fill the memory.
_MAX_S, _LEAST_S = 600, 2


def read_noise(name: str, corpus: Corpus, intake: Intake, *, training: bool) -> list[np.ndarray]:
    """The recordings in a file or folder, or the corpus's own, as `(samples, microphones)`.

    Training may also use mono files. It hears the first half of the corpus's own recordings, and
    a test the second.
    """
    if name == "corpus":
        require(corpus.noise, f"{corpus.name}: has no noise recordings for --noise=corpus")
        store = dataclasses.replace(corpus, clips=corpus.noise)
    else:
        location = Path(name)
        require(location.exists(), f"{name}: --noise names no such file or folder")
        paths = find_audio(location) if location.is_dir() else [location]
        require(paths, f"{name}: holds no audio files")
        clips = [Clip(str(path), 0) for path in paths]
        store = Corpus("--noise", clips, lambda path: read_audio(Path(path)), stamp=str)
    clips = list(store.clips)[:: len(store.clips) * _LEAST_S // _MAX_S + 1]

    def read(clip: Clip) -> np.ndarray:
        samples, sample_rate = store.read(clip.path)
        if name == "corpus":
            samples = np.array_split(samples, 2)[not training]
        audio = Audio(samples[: _MAX_S * sample_rate // len(clips)], sample_rate)
        if training and samples.shape[1] == 1:
            samples = resample(audio, intake.sample_rate)
        else:
            samples, _ = read_clip(dataclasses.replace(store, read=lambda _: audio), clip, intake)
        require(
            samples.any() and np.isfinite(samples).all(),
            f"{clip.path}: is silent or not finite, so no gain gives it an SNR",
        )
        return np.array(as_float(samples))

    return [read(clip) for clip in clips]
