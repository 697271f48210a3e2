"""Scoring a run on labelled clips."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sloclas_jax import runs
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.selection import open_data
from sloclas_jax.errors import require
from sloclas_jax.evaluation.results import Result, describe
from sloclas_jax.models.confidence import calibrated
from sloclas_jax.tracking import headings
from sloclas_jax.training.examples import Examples, Feeder
from sloclas_jax.training.loop import decode
from sloclas_jax.training.preparation import Prepared, compute_examples
from sloclas_jax.training.roster import Entry, labels_digest, load_roster, roster_of
from sloclas_jax.training.step import infer

_CHANGED = "has changed since the run was trained; to score it as it is, give --corpus"


def evaluate_prepared(run: runs.Run, prepared: Prepared) -> Result:
    """The test part, from the features that training computed."""
    roster, test = roster_of(prepared), prepared.split.indices("test")
    scored = [entry for entry in roster if entry.part == "test"]
    return _score(
        run, roster, prepared.corpus, prepared.examples, test, scored, run.trained_on.split
    )


def open_held_out(run: runs.Run, workdir: Path) -> Corpus:
    """The run's own test part, where it was. Its labels must be as they were."""
    scored = [entry for entry in load_roster(workdir) if entry.part == "test"]
    require(scored, f"{workdir}: was trained with --split=none, so give --corpus to score")
    corpus = open_data(run.data)
    indices = {clip.path: index for index, clip in enumerate(corpus.clips)}
    for entry in scored:
        require(entry.path in indices, f"{corpus.name}: lacks {entry.path}, so it {_CHANGED}")
        require(
            entry.labels == labels_digest(corpus.clips[indices[entry.path]]),
            f"{corpus.name}: the label of {entry.path} {_CHANGED}",
        )
    return corpus.subset(indices[entry.path] for entry in scored)


def evaluate_held_out(run: runs.Run, workdir: Path, corpus: Corpus, scratch: Path) -> Result:
    """The corpus from `open_held_out`. Its samples must be as they were."""
    roster = load_roster(workdir)
    scored = [entry for entry in roster if entry.part == "test"]
    examples, digests = compute_examples(run, corpus, run.data.channels, scratch)
    # The built-in corpus is rendered afresh, and another processor may round it otherwise.
    if run.data.corpus or run.data.dataset:
        for entry, digest in zip(scored, digests, strict=True):
            require(entry.digest == digest, f"{corpus.name}: {entry.path} {_CHANGED}")
    return _score(
        run, roster, corpus, examples, np.arange(len(scored)), scored, run.trained_on.split
    )


def evaluate_corpus(
    run: runs.Run,
    workdir: Path,
    corpus: Corpus,
    *,
    channels: tuple[int, ...] | None,
    split: str,
    scratch: Path,
) -> Result:
    """Every clip of any corpus."""
    examples, digests = compute_examples(run, corpus, channels, scratch)
    scored = [
        Entry(clip.path, "test", clip.source, digest)
        for clip, digest in zip(corpus.clips, digests, strict=True)
    ]
    return _score(
        run, load_roster(workdir), corpus, examples, np.arange(len(scored)), scored, split
    )


def _score(
    run: runs.Run,
    roster: Sequence[Entry],
    corpus: Corpus,
    examples: Examples,
    indices: np.ndarray,
    scored: Sequence[Entry],
    split: str,
) -> Result:
    azimuth_deg = class_index = probability = unknown_score = None
    if len(indices):
        outputs = infer(run.model, run.variables, Feeder(examples), indices)
        azimuth_deg, class_index = decode(run, outputs)
        if run.gives_class:
            calibration = run.variables["calibration"]
            logits = calibrated(outputs, calibration)
            probability = headings.softmax(logits.classes.astype(float)).max(axis=-1)
            if "novelty" in calibration:
                unknown_score = headings.sigmoid(logits.strangeness.astype(float))
    digests = {entry.digest for entry in roster if entry.was_trained_on}
    sources = {entry.source for entry in roster if entry.was_trained_on and entry.source}
    comparable = sources and all(entry.source for entry in scored)
    about = {
        **describe(corpus, split, model=run.settings.model, frame=run.frame),
        "lambda": run.settings.doa_weight,
        "trained_on": run.trained_on.name,
        "clips_trained_on": sum(entry.digest in digests for entry in scored),
        "clips_of_trained_sources": sum(e.source in sources for e in scored)
        if comparable
        else None,
    }
    return Result(
        corpus.subset(indices).clips,
        azimuth_deg,
        class_index,
        run.classes,
        about,
        hearing=run.hearing,
        class_probability=probability,
        unknown_score=unknown_score,
    )
