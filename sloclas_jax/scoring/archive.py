"""Scoring an archive: what is not yet done is scored, and then the tables are written afresh."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tqdm

from sloclas_jax.errors import require
from sloclas_jax.scoring import clock, outputs, worker
from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Result
from sloclas_jax.scoring.store import Store, Stored
from sloclas_jax.settings import OutputSettings

Runner = Callable[[Store, Method, Sequence[Input]], None]
_OPTIONAL = (
    "frames.csv",
    "frames.parquet",
    "events.parquet",
    "files.parquet",
    "summary.html",
    "audacity",
)


class Outcome(NamedTuple):
    results: dict[str, Result]
    events: int
    skipped: int


def score_here(store: Store, method: Method, inputs: Sequence[Input]) -> None:
    """In this process, showing the hours done, the real-time factor and the time left."""
    began, done_s, file_s, finished_s, finished_bytes = time.monotonic(), 0.0, 0.0, 0.0, 0
    rate = method.intake.sample_rate * len(method.steering.array)
    shape = "{percentage:3.0f}%|{bar}| {desc}, {remaining} left"
    total = sum(recording.size for recording in inputs)

    def on_progress(seconds: float, finished: Input | None) -> None:
        nonlocal done_s, file_s, finished_s, finished_bytes
        done_s, file_s = done_s + seconds, file_s + seconds
        if finished:
            finished_bytes, finished_s, file_s = finished_bytes + finished.size, done_s, 0.0
        # Within a file, go by the files before it; or else take it for 16-bit.
        bytes_per_s = finished_bytes / finished_s if finished_s else 2 * rate
        speed = done_s / (time.monotonic() - began + 1e-9)
        bar.set_description_str(
            f"{done_s / 3600:.2f} h done, {speed:.0f}x real time", refresh=False
        )
        bar.update(min(finished_bytes + file_s * bytes_per_s, total) - bar.n)

    with tqdm.tqdm(total=total, bar_format=shape, disable=None, miniters=0) as bar:
        worker.score_into(store, method, inputs, on_progress)


def _is_done(stored: Stored | None, method: Method) -> bool:
    if stored is None or stored.result.error:
        return False
    return stored.has_frames or not method.settings.frames


def score_archive(
    inputs: Sequence[Input],
    store: Store,
    method: Method,
    settings: OutputSettings,
    runner: Runner = score_here,
) -> Outcome:
    timer = (
        clock.Clock(settings.time_from_name, settings.timezone) if settings.time_from_name else None
    )
    starts, untimed = timer.starts_of([each.name for each in inputs]) if timer else (None, {})
    everything, inputs = inputs, [each for each in inputs if each.name not in untimed]
    if "parquet" in settings.formats:
        outputs.import_arrow()
    with store.claimed_for(method):
        stored = store.load(inputs, edges=bool(timer))
        waiting = [each for each in inputs if not _is_done(stored.get(each.url), method)]
        if waiting:
            runner(store, method, waiting)
            stored = store.load(inputs, edges=bool(timer))
        for recording in waiting:
            require(recording.url in stored, f"{recording.name}: no worker stored its result")
        results = {
            name: Result(error=untimed[name]) if name in untimed else stored[url].result
            for name, url, _ in everything
        }
        if starts:
            events = clock.join_across_files(method, results, starts)
        else:
            events = {name: result.events for name, result in results.items()}
        table = outputs.events_table(events, starts, timer.zone if timer else None)
        scored = [recording for recording in inputs if not results[recording.name].error]
        _write(store, method, settings.formats, scored, table, outputs.files_table(results))
    return Outcome(results, len(table.rows), len(inputs) - len(waiting))


def _write(
    store: Store,
    method: Method,
    formats: Sequence[str],
    scored: Sequence[Input],
    events: outputs.Table,
    files: outputs.Table,
) -> None:
    # Views from an earlier run would disagree with the new tables.
    for name in _OPTIONAL:
        store.remove(name)
    for name, table in (("events", events), ("files", files)):
        outputs.write_csv(store, name, table)
        if "parquet" in formats:
            outputs.write_parquet(store, name, table)
    if method.settings.frames:
        outputs.write_frames_csv(store, scored)
        if "parquet" in formats:
            outputs.write_frames_parquet(store, scored)
    if "audacity" in formats:
        outputs.write_audacity(store, scored, events)
    if "html" in formats:
        from sloclas_jax.scoring.summary import render_summary  # Matplotlib is slow to import.

        store.write("summary.html", render_summary(method, events, files))
