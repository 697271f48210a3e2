"""Packing the segments of many clips into batches with few shapes and little padding."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# Row counts are rounded up a ladder with this ratio, which bounds the padding.
_RUNG = 1.08
_HEADROOM = 1.01
_INFERENCE_ROWS, _INFERENCE_SLOTS = 1024, 80


class Packing(NamedTuple):
    """`clips` fill the first of `slots` places, and their segments the first of `rows`."""

    clips: np.ndarray
    slots: int
    rows: int


def _round_up(count: float, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def pack_epoch(
    clips: np.ndarray,
    lengths: np.ndarray,
    *,
    batch_size: int,
    devices: int,
    random: np.random.Generator,
) -> list[Packing]:
    """Every clip once, in random batches of nearly equal length.

    Clips are ranked by length and dealt like cards: each round gives every batch one clip of
    about the same length, at random. Nearly all batches then share one compiled shape.
    """
    steps = min(math.ceil(len(clips) / batch_size), len(clips) // 2)
    shuffled = random.permutation(clips)
    ranked = shuffled[np.argsort(-lengths[shuffled], kind="stable")]
    rounds = np.pad(ranked, (0, -len(ranked) % steps), constant_values=-1).reshape(-1, steps)
    usual_rows = _HEADROOM * lengths[clips].sum() / steps
    packings = []
    for hand in random.permuted(rounds, axis=1).T:
        batch = hand[hand >= 0]
        rung = math.ceil(math.log(lengths[batch].sum() / usual_rows, _RUNG) + 1e-9)
        rows = _round_up(int(usual_rows * _RUNG**rung), devices)
        packings.append(Packing(batch, _round_up(len(rounds), devices), rows))
    return packings


def pack_in_order(clips: np.ndarray, lengths: np.ndarray, *, devices: int) -> Iterator[Packing]:
    """Batches for inference: of one shape, unless a single clip needs more."""
    start = 0
    while start < len(clips):
        totals = np.cumsum(lengths[clips[start : start + _INFERENCE_SLOTS]])
        rows = max(_INFERENCE_ROWS, 1 << int(totals[0] - 1).bit_length())
        count = int(np.searchsorted(totals, rows, side="right"))
        slots = _round_up(_INFERENCE_SLOTS, devices)
        yield Packing(clips[start : start + count], slots, _round_up(rows, devices))
        start += count
