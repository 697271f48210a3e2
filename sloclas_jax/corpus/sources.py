"""Inferring which SLoClas clips are the same original sound.

One long file was played from every azimuth, so the n-th clip of a class should be the same sound
at each. The audio has to bear that out.
"""

import collections
import dataclasses

import numpy as np
import scipy.fft
import tqdm
from scipy.cluster.hierarchy import DisjointSet
from scipy.optimize import linear_sum_assignment

from sloclas_jax import parallel
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import as_float
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.errors import require

_RATE_HZ, _FFT_SIZE, _BANDS = 16_000, 1 << 15, 1024
_MIN_AGREEMENT = 0.9


def _signature(corpus: Corpus, clip: Clip) -> np.ndarray:
    """The fine log spectrum, which does not depend on where the clip was cut."""
    mono = as_float(resample(corpus.read(clip.path), _RATE_HZ)).mean(axis=1)
    power = np.abs(scipy.fft.rfft(mono, _FFT_SIZE)[1:]) ** 2
    return np.log(power.reshape(_BANDS, -1).mean(axis=1) + 1e-12)


def _signatures(corpus: Corpus, clips: list[Clip]) -> np.ndarray:
    """Unit vectors. Taking out the folder's mean takes out the room, and the class."""
    vectors = np.array(list(parallel.ordered_map(lambda clip: _signature(corpus, clip), clips)))
    vectors -= vectors.mean(axis=0)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def infer_sources(corpus: Corpus) -> Corpus:
    """The corpus with sources named. Sounds that the audio confuses become one source."""
    takes: dict[str | None, dict[float, list[Clip]]] = collections.defaultdict(dict)
    for clip in corpus.clips:
        takes[clip.class_name].setdefault(clip.azimuth_deg, []).append(clip)
    sources = {}
    for name, by_azimuth in tqdm.tqdm(takes.items(), "Matching sources", disable=None):
        refusal = f"{corpus.name}: cannot tell the sources of {name} from clip order"
        advice = "use --split=paper"
        first, *others = by_azimuth.values()
        reference, same = _signatures(corpus, first), DisjointSet(range(len(first)))
        for take in others:
            azimuths = f"{first[0].azimuth_deg:g}° and {take[0].azimuth_deg:g}°"
            require(len(take) == len(first), f"{refusal}: {azimuths} differ in count; {advice}")
            order, match = linear_sum_assignment(-reference @ _signatures(corpus, take).T)
            agreement = np.mean(order == match)
            require(
                agreement >= _MIN_AGREEMENT,
                f"{refusal}: only {agreement:.0%} sound alike at {azimuths}; {advice}",
            )
            for pair in zip(order.tolist(), match.tolist(), strict=True):
                same.merge(*pair)
        for take in by_azimuth.values():
            sources.update({clip.path: f"{name}/{same[n]}" for n, clip in enumerate(take)})
    clips = [dataclasses.replace(clip, source=sources[clip.path]) for clip in corpus.clips]
    return dataclasses.replace(corpus, clips=clips)
