"""From a corpus to examples: every clip is read, checked and turned into features, once."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sloclas_jax import runs
from sloclas_jax.audio import band
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.clips import Corpus, digest_of
from sloclas_jax.corpus.ingest import Intake, read_clip, read_clips
from sloclas_jax.corpus.splits import Split, split_corpus
from sloclas_jax.errors import require
from sloclas_jax.features import tape
from sloclas_jax.features.stack import stack_kernel
from sloclas_jax.settings import DataSettings, FeatureSettings, TrainSettings, feature_rate
from sloclas_jax.training.array_fit import fit_array
from sloclas_jax.training.examples import Examples, spool

_BAND_CLIPS = 64
_FEATALL_MICROPHONES = 4


@dataclasses.dataclass(frozen=True)
class Prepared:
    """An untrained run, and all that it trains on. `digests` identify the clips' audio."""

    run: runs.Run
    corpus: Corpus
    split: Split
    examples: Examples
    digests: list[str]
    parent: runs.Run | None


def compute_examples(
    run: runs.Run, corpus: Corpus, channels: tuple[int, ...] | None, scratch: Path
) -> tuple[Examples, list[str]]:
    """A corpus's features, as a run takes them, and each clip's digest."""
    digests = []

    def samples(sample_rate: int) -> Iterator[np.ndarray]:
        rule = ChannelRule(channels, run.array or corpus.array, run.microphones, run.layout)
        for clip, digest in read_clips(corpus, Intake(rule, sample_rate)):
            digests.append(digest)
            yield clip

    if corpus.holds_features:
        require(
            run.features is None,
            f"{corpus.name}: holds the authors' features, but this run was trained on audio",
        )
        rows = samples(0)
    else:
        features = run.audio_features()
        rows = tape.map_clips(
            stack_kernel, samples(features.sample_rate), features, run.microphones
        )
    table, lengths = spool(rows, scratch)
    indices: dict[str | None, int] = {name: index for index, name in enumerate(run.classes)}
    azimuth_deg = np.array([clip.azimuth_deg for clip in corpus.clips])
    class_index = np.array([indices.get(clip.class_name, -1) for clip in corpus.clips])
    return Examples(table, lengths, azimuth_deg, class_index), digests


def prepare(corpus: Corpus, data: DataSettings, settings: TrainSettings, scratch: Path) -> Prepared:
    require(
        corpus.classes or settings.doa_weight > 0,
        f"{corpus.name}: --lambda=0 trains on class alone, but the labels name no classes",
    )
    for clip in corpus.clips:
        require(not clip.track, f"{corpus.name}: {clip.path} moves; training needs still sources")
    if settings.split == "source" and corpus.is_sloclas:
        from sloclas_jax.corpus.sources import infer_sources  # SciPy is slow to import.

        corpus = infer_sources(corpus)
    parent = runs.load_run(settings.init_from) if settings.init_from else None
    split = split_corpus(corpus, settings)
    training = corpus.subset(split.indices("train"))
    if corpus.holds_features:
        require(
            not (data.channels or settings.sample_rate or settings.band_hz),
            f"{corpus.name}: holds no audio for --channels, --sample_rate or --band_hz to act on",
        )
        features, microphones, file_channels, band_hz = None, _FEATALL_MICROPHONES, None, None
    else:
        features, microphones, file_channels, band_hz = _inspect_audio(
            training, data, settings, parent
        )
    if parent:
        require(
            (features, microphones) == (parent.features, parent.microphones),
            f"{settings.init_from}: takes {parent.microphones} microphones and {parent.features},"
            f" but this run has {microphones} and {features}",
        )
    azimuths_deg = tuple(sorted({clip.azimuth_deg for clip in training.clips}))
    trained_on = runs.Provenance(
        corpus.name, corpus.simulated, split.name, "", azimuths_deg, band_hz, file_channels
    )
    run = runs.Run(
        settings, data, trained_on, features, microphones, corpus.array, training.classes
    )
    examples, digests = compute_examples(run, corpus, data.channels, scratch)
    digest = digest_of(list(corpus.clips), corpus.array, digests)
    fitted = (
        fit_array(examples, split.indices("train"), microphones, features) if features else None
    )
    trained_on = dataclasses.replace(trained_on, digest=digest)
    run = dataclasses.replace(run, trained_on=trained_on, fitted_array=fitted)
    return Prepared(run, corpus, split, examples, digests, parent)


def _inspect_audio(
    corpus: Corpus, data: DataSettings, settings: TrainSettings, parent: runs.Run | None
) -> tuple[FeatureSettings, int, int, tuple[float, float]]:
    """The features that suit a corpus, its counts of microphones and channels, and its band."""
    some = corpus.clips[:: math.ceil(len(corpus.clips) / _BAND_CLIPS)]
    shapes = [(a.sample_rate, a.samples.shape[1]) for a in (corpus.read(c.path) for c in some)]
    own_rate, file_channels = max(shapes, key=shapes.count)
    usual = parent.audio_features() if parent else FeatureSettings(feature_rate(own_rate))
    rate = settings.sample_rate or usual.sample_rate
    rule = ChannelRule(data.channels, corpus.array)
    typical = some[shapes.index((own_rate, file_channels))]
    microphones = len(rule.choose(file_channels, f"{corpus.name}: {typical.path}"))
    intake = Intake(rule._replace(needed=microphones), rate)
    # A peak at the longest delay needs its far slope too.
    reach = math.ceil(corpus.array.max_delay(rate)) + 2 if corpus.array else 0
    features = FeatureSettings(rate, max(usual.max_lag, reach), settings.band_hz or usual.band_hz)
    meter = band.Meter()
    for clip in some:
        meter.add(read_clip(corpus, clip, intake)[0])
    return features, microphones, file_channels, (0.0, meter.upper_edge_hz(rate))
