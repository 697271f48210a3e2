"""A corpus's clips as a model takes them: its channels, at its rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tqdm

from sloclas_jax import parallel
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.audio.health import dc_offset
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.clips import Clip, Corpus, digest_of_samples


class Intake(NamedTuple):
    """What audio must become."""

    channels: ChannelRule
    sample_rate: int


def read_clip(corpus: Corpus, clip: Clip, intake: Intake) -> tuple[np.ndarray, str]:
    """The clip's samples, and a digest that knows the same clip in any corpus."""
    samples, sample_rate = corpus.read(clip.path)
    digest = digest_of_samples(samples)
    if corpus.holds_features:
        return samples, digest
    channels = intake.channels.choose(samples.shape[1], f"{corpus.name}: {clip.path}")
    if channels != tuple(range(samples.shape[1])):
        samples = samples[:, channels]
    if (offset := dc_offset(samples, sample_rate)) is not None:
        samples = as_float(samples) - offset
    resampled = resample(Audio(samples, sample_rate), intake.sample_rate)
    # A clip of a few samples can resample to none, but every clip needs a segment.
    return (resampled if len(resampled) else samples[:1]), digest


def read_clips(corpus: Corpus, intake: Intake) -> Iterator[tuple[np.ndarray, str]]:
    """`read_clip` for every clip, in order, with a progress bar."""
    clips = parallel.ordered_map(
        lambda clip: read_clip(corpus, clip, intake),
        corpus.clips,
        threads=1 if corpus.holds_features else None,
    )
    yield from tqdm.tqdm(
        clips, "Reading", len(corpus.clips), unit="clip", disable=None, leave=False
    )
