"""The metrics against SNR, for a run and for the training-free localiser."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sloclas_jax import metrics, runs
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake
from sloclas_jax.evaluation.localiser import evaluate_localiser
from sloclas_jax.geometry import MicArray
from sloclas_jax.settings import NoiseStudySettings, feature_rate
from sloclas_jax.tracking import localiser
from sloclas_jax.training.examples import Feeder
from sloclas_jax.training.loop import decode
from sloclas_jax.training.preparation import compute_examples
from sloclas_jax.training.step import infer


def study_noise(
    run: runs.Run | None,
    corpus: Corpus,
    channels: tuple[int, ...] | None,
    settings: NoiseStudySettings,
    scratch: Path,
) -> dict[str, Any]:
    """For `metrics.json`: each method's metrics at each SNR."""
    from sloclas_jax.corpus import mixing  # SciPy is slow to import.

    assert settings.noise is not None
    if run:
        rule = ChannelRule(channels, run.array or corpus.array, run.microphones, run.layout)
        intake, array = (
            Intake(rule, run.audio_features().sample_rate),
            run.heard_array or rule.array,
        )
    else:
        rate = feature_rate(corpus.read(corpus.clips[0].path).sample_rate)
        intake, array = Intake(ChannelRule(channels, corpus.array), rate), corpus.array
    noise = mixing.open_noise(settings.noise, corpus, intake, array)
    methods: dict[str, list[dict[str, float | None]]] = {}
    for snr_db in settings.snr_db:
        for name, values in _measure(
            run, array, mixing.with_noise(corpus, intake, noise, snr_db), scratch
        ):
            methods.setdefault(name, []).append(values)
    return {"noise": settings.noise, "snr_db": list(settings.snr_db), "methods": methods}


def _measure(
    run: runs.Run | None, array: MicArray | None, corpus: Corpus, scratch: Path
) -> Iterator[tuple[str, dict[str, float | None]]]:
    """The corpus's channels are already the microphones, in order."""
    if run:
        examples, _ = compute_examples(run, corpus, tuple(range(run.microphones)), scratch)
        outputs = infer(run.model, run.variables, Feeder(examples), np.arange(len(corpus.clips)))
        yield (
            run.settings.model,
            metrics.paper_metrics(
                *decode(run, outputs), examples.azimuth_deg, examples.class_index, run.hearing
            ),
        )
    if array:
        result = evaluate_localiser(array, corpus, channels=None, split="")
        yield localiser.NAME, result.paper_metrics()
