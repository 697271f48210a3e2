"""From a corpus to examples: every clip is read, checked and turned into features, once."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from sloclas_jax import parallel, runs
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.clips import Corpus, digest_of, digest_of_samples
from sloclas_jax.corpus.ingest import Intake, read_clips
from sloclas_jax.corpus.recorded_noise import read_noise
from sloclas_jax.corpus.splits import Split, split_corpus
from sloclas_jax.errors import require
from sloclas_jax.features import tape
from sloclas_jax.settings import DataSettings, TrainSettings
from sloclas_jax.training import hosts, tapes
from sloclas_jax.training.examples import Examples, spool
from sloclas_jax.training.fine_tuning import check_parent
from sloclas_jax.training.survey import survey


@dataclasses.dataclass(frozen=True)
class Prepared:
    """An untrained run, and all that it trains on. `digests` identify the clips' audio."""

    run: runs.Run
    corpus: Corpus
    split: Split
    examples: Examples
    digests: list[str]
    parent: runs.Run | None
    noises: list[np.ndarray]


def compute_examples(
    run: runs.Run, corpus: Corpus, channels: tuple[int, ...] | None, scratch: Path
) -> tuple[Examples, list[str]]:
    """A corpus's features, as a run takes them, and each clip's digest.

    Of several processes, each reads and keeps only its own share.
    """
    digests, held = [], hosts.own_share(len(corpus.clips))
    require(len(held) >= jax.process_count(), f"{corpus.name}: has fewer clips than --processes")
    own = corpus.subset(np.flatnonzero(held))

    def samples(sample_rate: int) -> Iterator[np.ndarray]:
        rule = ChannelRule(channels, run.array or corpus.array, run.microphones, run.layout)
        for clip, digest in read_clips(own, Intake(rule, sample_rate)):
            digests.append(digest)
            yield clip

    if corpus.holds_features:
        require(
            run.features is None,
            f"{corpus.name}: holds the authors' features, but this run was trained on audio",
        )
        rows: Iterator[np.ndarray] = (clip.astype(np.float32) for clip in samples(0))
    else:
        features, model = run.audio_features(), run.model
        clips = samples(features.sample_rate)
        if model.keeps_audio:
            rows = parallel.ordered_map(functools.partial(tapes.to_rows, settings=features), clips)
        else:
            rows = tape.map_clips(model.kernel, clips, features, run.microphones)
    table, own_lengths = hosts.together(lambda: spool(rows, scratch))
    lengths = np.array(hosts.gather_shares(own_lengths.tolist()))
    indices: dict[str | None, int] = {name: index for index, name in enumerate(run.classes)}
    azimuth_deg = np.array([clip.azimuth_deg for clip in corpus.clips])
    class_index = np.array([indices.get(clip.class_name, -1) for clip in corpus.clips])
    return Examples(table, lengths, azimuth_deg, class_index), hosts.gather_shares(digests)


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
    found = survey(training, data, settings, parent)
    azimuths_deg = tuple(sorted({clip.azimuth_deg for clip in training.clips}))
    trained_on = runs.Provenance(
        corpus.name,
        corpus.simulated,
        split.name,
        "",
        azimuths_deg,
        found.band_hz,
        found.file_channels,
    )
    run = runs.Run(
        settings,
        data,
        trained_on,
        found.features,
        found.microphones,
        corpus.array,
        () if settings.model == "binaural_cnn" else training.classes,
        found.fitted_array,
    )
    if parent:
        check_parent(run, parent)
    noises = _read_noises(run, corpus)
    examples, digests = compute_examples(run, corpus, data.channels, scratch)
    identities = digests + [digest_of_samples(noise) for noise in noises]
    digest = digest_of(list(corpus.clips), corpus.array, identities)
    run = dataclasses.replace(run, trained_on=dataclasses.replace(trained_on, digest=digest))
    return Prepared(run, corpus, split, examples, digests, parent, noises)


def _read_noises(run: runs.Run, corpus: Corpus) -> list[np.ndarray]:
    name = run.settings.noise or ("corpus" if corpus.noise else None)
    if not (name and run.model.robust):
        return []
    rule = ChannelRule(run.data.channels, run.array, run.microphones)
    intake = Intake(rule, run.audio_features().sample_rate)
    return read_noise(name, corpus, intake, training=True)
