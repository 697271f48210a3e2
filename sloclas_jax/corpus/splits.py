"""Dividing a corpus into training, validation and test parts."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.errors import require
from sloclas_jax.settings import TrainSettings

TEST_SHARE = 0.3
VALIDATION_SHARE = 0.1
MAX_VALIDATION_GROUPS = 1000


class Split(NamedTuple):
    """The split's name, and each clip's part: train, validation or test."""

    name: str
    parts: np.ndarray

    def indices(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.parts == part)


def split_corpus(corpus: Corpus, settings: TrainSettings) -> Split:
    clips, random = corpus.clips, np.random.default_rng(settings.seed)
    has_sources = clips[0].source is not None
    name = settings.split or ("source" if has_sources else "paper")
    parts = np.full(len(clips), "train", dtype="U10")
    if settings.test_fold is not None:
        name = f"fold {settings.test_fold}"
        parts[fold_indices(corpus, settings.test_fold)] = "test"
        sides = [
            {c.source for c, p in zip(clips, parts, strict=True) if p == part}
            for part in ("train", "test")
        ]
        shared = sorted(filter(None, sides[0] & sides[1]))
        require(
            not shared,
            f"{corpus.name}: the source {next(iter(shared), '')} is both in {name} and outside it,"
            " so its test sounds would be heard in training",
        )
    elif name == "paper":
        parts[random.permutation(len(clips))[: round(TEST_SHARE * len(clips))]] = "test"
    elif name == "source":
        require(has_sources, f"{corpus.name}: --split=source needs a source column in the labels")
        groups = _deal(clips, range(len(clips)), random, by_source=True)
        parts[_first(clips, groups, round(TEST_SHARE * len(groups)))] = "test"

    # Validation mirrors the test: it holds unheard sounds, unless the test does not.
    remaining = np.flatnonzero(parts == "train").tolist()
    groups = _deal(clips, remaining, random, by_source=has_sources and name != "paper")
    count = min(int(VALIDATION_SHARE * len(groups)), MAX_VALIDATION_GROUPS)
    parts[_first(clips, groups, count)] = "validation"
    require(
        np.count_nonzero(parts == "train") >= 2 and (name == "none" or "test" in parts),
        f"{corpus.name}: too few clips or sources to fill both sides of the split ({name})",
    )
    return Split(name, parts)


def fold_indices(corpus: Corpus, fold: str) -> list[int]:
    folds = sorted({clip.fold for clip in corpus.clips if clip.fold})
    require(
        fold in folds,
        f"{corpus.name}: no clip is in fold {fold}; its folds are: {', '.join(folds) or 'none'}",
    )
    return [index for index, clip in enumerate(corpus.clips) if clip.fold == fold]


def _deal(
    clips: Sequence[Clip], indices: Sequence[int], random: np.random.Generator, *, by_source: bool
) -> list[list[int]]:
    """Groups that must stay together, shuffled so that any prefix takes from classes in step.

    Each class's last group goes to the very end, so that it stays in training.
    """
    groups: dict[object, list[int]] = collections.defaultdict(list)
    for index in indices:
        groups[clips[index].source if by_source else index].append(index)
    by_class = collections.defaultdict(list)
    for group in groups.values():
        by_class[clips[group[0]].class_name].append(group)
    ranked = [
        ((rank + 1) / len(members), random.random(), group)
        for members in by_class.values()
        for rank, group in zip(random.permutation(len(members)), members, strict=True)
    ]
    return [group for *_, group in sorted(ranked)]


def _first(clips: Sequence[Clip], groups: list[list[int]], count: int) -> list[int]:
    """The clips of the first groups, leaving every class at least one."""
    spare = len(groups) - len({clips[group[0]].class_name for group in groups})
    return [index for group in groups[: min(count, spare)] for index in group]
