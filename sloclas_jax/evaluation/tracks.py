"""Moving sources: raw estimates, the moving average, the filter and the smoother against tracks."""

import collections
import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sloclas_jax import files, metrics, pages, tables
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.corpus.ingest import read_clip
from sloclas_jax.corpus.tracks import Track, track_of
from sloclas_jax.evaluation import results
from sloclas_jax.evaluation.report import REPORT
from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg
from sloclas_jax.scoring import scorer
from sloclas_jax.scoring.method import Method
from sloclas_jax.tracking import bayes, headings
from sloclas_jax.tracking.frames import centre_s

METHODS = ("raw", "moving_average", "filter", "smoother")
_BATCH_STEPS = 1 << 15
_PLOTTED, _PLOTTED_STEPS = 4, 1500


class Observed(NamedTuple):
    """One recording's log-likelihoods, and its truth at the same times."""

    clip: Clip
    scores: np.ndarray
    active: np.ndarray
    truth: Track

    @property
    def yaw_deg(self) -> np.ndarray:
        yaw_deg = self.truth.head_yaw_deg
        return np.zeros(len(self.active)) if yaw_deg is None else yaw_deg


class Followed(NamedTuple):
    """`estimates_deg` has a row for each of `METHODS`. `beliefs` are the filter's first ones."""

    clip: Clip
    active: np.ndarray
    time_s: np.ndarray
    truth_deg: np.ndarray
    unfolded_deg: np.ndarray
    yaw_deg: np.ndarray
    estimates_deg: np.ndarray
    beliefs: np.ndarray | None


def _observe(method: Method, corpus: Corpus) -> Iterator[Observed]:
    tracks = collections.deque((clip, track_of(corpus, clip)) for clip in corpus.clips)
    recordings = ([read_clip(corpus, clip, method.intake)[0]] for clip in corpus.clips)
    parts = []
    for updates in scorer.stream(method, recordings, scores=True):
        for update in updates:
            parts.append((update.scores, update.active))
            if update.ends:
                scores, active = map(np.concatenate, zip(*parts, strict=True))
                clip, track = tracks.popleft()
                yield Observed(clip, scores, active, track.at(centre_s(np.arange(len(active)))))
                parts = []


def _batches(observed: Iterator[Observed]) -> Iterator[list[Observed]]:
    batch: list[Observed] = []
    for each in observed:
        if batch and (len(batch) + 1) * max(len(o.active) for o in [*batch, each]) > _BATCH_STEPS:
            yield batch
            batch = []
        batch.append(each)
    yield batch


def _follow(method: Method, batch: Sequence[Observed], plotted: int) -> Iterator[Followed]:
    """All the recordings of a batch go through the filter at once, padded and masked."""
    steps = 1 << max(len(each.active) for each in batch).bit_length()

    def padded(column: str) -> np.ndarray:
        values = [getattr(each, column) for each in batch]
        return np.stack(
            [np.pad(v, [(0, steps - len(v))] + [(0, 0)] * (v.ndim - 1)) for v in values]
        )

    scores, mask, yaw_deg = map(padded, ("scores", "active", "yaw_deg"))
    filtered, smoothed = (
        np.asarray(track(scores, mask=mask, yaw_deg=yaw_deg, settings=method.filter).beliefs)
        for track in (bayes.bayes_filter, bayes.bayes_smoother)
    )
    for index, each in enumerate(batch):
        count = len(each.active)
        # A turning head tells front from back, so only a still one's answers are folded.
        fold = method.fold if each.truth.head_yaw_deg is None else np.asarray
        raw_deg = fold((peak_deg(each.scores) + each.yaw_deg) % 360)
        tracked_deg = (
            headings.mode_deg(beliefs[index, :count]) for beliefs in (filtered, smoothed)
        )
        estimates_deg = np.stack(
            [raw_deg, headings.moving_average_deg(raw_deg, each.active), *tracked_deg]
        )
        shown = filtered[index, : min(count, _PLOTTED_STEPS)].copy() if index < plotted else None
        truth = (
            each.truth.time_s,
            fold(each.truth.azimuth_deg),
            each.truth.azimuth_deg,
            each.yaw_deg,
        )
        yield Followed(each.clip, each.active, *truth, fold(estimates_deg), shown)


def _plot(followed: Followed) -> Iterator[pages.Section]:
    if followed.beliefs is None:
        return
    count = len(followed.beliefs)
    time_s, truth_deg = followed.time_s[:count], followed.truth_deg[:count]
    with pages.chart() as chart:
        axes = chart.figure.subplots()
        extent = (0, time_s[-1], -0.5, AZIMUTH_BINS - 0.5)
        axes.imshow(
            np.sqrt(followed.beliefs.T),
            "Blues",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmax=0.35,
        )
        wraps = np.abs(np.diff(truth_deg, prepend=truth_deg[0])) > 30
        axes.plot(time_s, np.where(wraps, math.nan, truth_deg), color=pages.COLOURS[1], lw=0.8)
        axes.set(xlabel="Time (s)", ylabel="Azimuth (°)", yticks=range(0, 361, 90))
        axes.grid(False)
    yield pages.Section(
        followed.clip.path, "The filter's belief, under the truth in red.", chart.svg
    )


def evaluate_tracks(method: Method, corpus: Corpus, *, split: str, out: Path) -> str:
    """Writes the metrics, predictions and report, and gives a summary for the terminal."""
    method = method.at_rate(corpus.read(corpus.clips[0].path).sample_rate)
    followed: list[Followed] = []
    for batch in _batches(_observe(method, corpus)):
        followed += list(_follow(method, batch, _PLOTTED - len(followed)))
    active = np.concatenate([each.active for each in followed])
    truth_deg = np.concatenate([each.truth_deg for each in followed])[active]
    estimates_deg = np.concatenate([each.estimates_deg for each in followed], axis=1)[:, active]
    tracking = {
        name: metrics.direction_metrics(estimate_deg, truth_deg)
        for name, estimate_deg in zip(METHODS, estimates_deg, strict=True)
    }
    side_accuracy = None
    if method.steering.array.is_head:
        yaw_deg = np.concatenate([each.yaw_deg for each in followed])[active]
        unfolded_deg = np.concatenate([each.unfolded_deg for each in followed])[active]
        for name, estimate_deg in zip(METHODS, estimates_deg, strict=True):
            errors = metrics.front_back_errors(estimate_deg - yaw_deg, unfolded_deg - yaw_deg)
            tracking[name]["front_back_errors"] = errors
        filtered_deg = estimates_deg[METHODS.index("filter")]
        side_accuracy = metrics.side_accuracy(
            (filtered_deg - yaw_deg) % 360, (truth_deg - yaw_deg) % 360
        )
    turning = any(each.yaw_deg.any() for each in followed)
    frame = dataclasses.replace(method, yaw=np.zeros_like).frame if turning else method.frame
    values: dict[str, Any] = {
        "clips": len(followed),
        **tracking["filter"],
        "side_accuracy": side_accuracy,
        **dict.fromkeys(["class_accuracy", "clips_of_known_class"]),
        "segments": len(active),
        "active_segments": int(active.sum()),
        "tracking": tracking,
        **results.describe(corpus, split, model=method.name, frame=frame),
    }
    files.write_json(out / results.METRICS, values)
    tables.write_table(
        out / results.PREDICTIONS,
        [*results.PREDICTION_COLUMNS, "time_s", *(f"{name}_deg" for name in METHODS)],
        (row for each in followed for row in _prediction_rows(each)),
    )
    subtitle = (
        f"{len(followed)} recording(s) of {corpus.name}, split: {split}. Errors are over the"
        f" {active.mean():.0%} of segments that are active."
    )
    cells = {n: results.headline({**m, "class_accuracy": None})[:2] for n, m in tracking.items()}
    for name, measured in tracking.items():
        if (errors := measured.get("front_back_errors")) is not None:
            cells[name].append(("Front-back", f"{errors:.2%}"))
    rows = [[name.replace("_", " "), *(cell for _, cell in row)] for name, row in cells.items()]
    table = pages.Section("Tracking", header=["", *(title for title, _ in cells["raw"])], rows=rows)
    page = pages.render_page(
        title=method.name,
        subtitle=subtitle,
        remarks=results.remarks(values),
        sections=[table, *(section for each in followed for section in _plot(each))],
    )
    files.write_bytes(out / REPORT, page)
    lines = [
        f"  {name:16}" + "".join(f"{cell:>12}" for cell in row)
        for name, *row in [table.header, *rows]
    ]
    return "\n".join([subtitle, *results.remarks(values), *lines, f"Report: {out / REPORT}"])


def _prediction_rows(followed: Followed) -> Iterator[list[Any]]:
    columns = np.vstack([followed.truth_deg, followed.time_s, followed.estimates_deg])
    for truth_deg, time_s, *estimates_deg in columns.T[followed.active].round(3).tolist():
        tracked_deg = estimates_deg[METHODS.index("filter")]
        clip = followed.clip
        yield [clip.path, truth_deg, tracked_deg, clip.class_name, None, time_s, *estimates_deg]
