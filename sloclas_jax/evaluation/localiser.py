"""Scoring the training-free localiser on labelled clips."""

import numpy as np

from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake, read_clips
from sloclas_jax.errors import require
from sloclas_jax.evaluation.results import Result, describe
from sloclas_jax.geometry import MicArray
from sloclas_jax.tracking import localiser


def evaluate_localiser(
    array: MicArray, corpus: Corpus, *, channels: tuple[int, ...] | None, split: str
) -> Result:
    require(not corpus.holds_features, f"{corpus.name}: holds no audio to localise")
    steering = localiser.steering_for(array, corpus.read(corpus.clips[0].path).sample_rate)
    intake = Intake(ChannelRule(channels, array), steering.settings.sample_rate)
    clips = (samples for samples, _ in read_clips(corpus, intake))
    azimuth_deg = np.fromiter(localiser.locate_clips(steering, clips), float)
    about = describe(corpus, split, model=localiser.NAME, frame=localiser.frame_of(array))
    return Result(
        corpus.clips, azimuth_deg, None, (), about, array.fold, "head" if array.is_head else "array"
    )
