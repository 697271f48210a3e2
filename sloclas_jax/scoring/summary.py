"""`summary.html`: a timeline of the events, and a direction rose for each class."""

import collections
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sloclas_jax import pages
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.outputs import Table

_MOST_CLASSES, _MOST_POINTS, _MOST_PROBLEMS, _ROSES_A_ROW = 20, 5000, 200, 5
_LOW_CONFIDENCE = 0.5


def _groups(events: Table) -> dict[str, np.ndarray]:
    """The rows of each of the commonest classes."""
    names = np.array([name or "no class" for name in events.column("class")])
    commonest = collections.Counter(names.tolist()).most_common(_MOST_CLASSES)
    return {name: np.flatnonzero(names == name) for name, _ in commonest}


def _times(events: Table, files: Table) -> tuple[np.ndarray, str]:
    if "start_time" in events.header:
        starts = events.column("start_time")
        return np.array(
            [time.replace(tzinfo=None) for time in starts]
        ), f"Time ({starts[0].tzinfo})"
    durations_s = [duration or 0 for duration in files.column("duration_s")]
    offsets_s = dict(
        zip(files.column("file"), itertools.accumulate([0, *durations_s]), strict=False)
    )
    minutes = np.array([offsets_s[row[0]] + row[1] for row in events.rows]) / 60
    return minutes, "Minutes, with the files end to end"


def _charts(events: Table, files: Table) -> Iterator[pages.Section]:
    if not events.rows:
        return
    groups, (times, axis) = _groups(events), _times(events, files)
    azimuth_deg = np.array(events.column("azimuth_deg"))
    confident = np.array(events.column("azimuth_confidence")) >= _LOW_CONFIDENCE
    stride = math.ceil(len(events.rows) / _MOST_POINTS)
    with pages.chart(height=3.4) as chart:
        axes = chart.figure.subplots()
        for colour, rows in zip(pages.COLOURS, groups.values(), strict=False):
            shown = rows[::stride]
            alpha: Any = np.where(confident[shown], 0.9, 0.25)
            axes.scatter(times[shown], azimuth_deg[shown], 16, colour, alpha=alpha, linewidths=0)
        axes.set(xlabel=axis, ylabel="Azimuth (°)", ylim=(-8, 368), yticks=range(0, 361, 90))
        keys = [axes.plot([], [], "o", color=c, ms=4)[0] for c in pages.COLOURS[: len(groups)]]
        chart.figure.legend(keys, list(groups), loc="outside right upper")
    thinned = f" One event in {stride} is drawn." if stride > 1 else ""
    yield pages.Section("Timeline", f"A faint event's direction is unsure.{thinned}", chart.svg)

    lines = math.ceil(len(groups) / _ROSES_A_ROW)
    with pages.chart(height=2.1 * lines) as chart:
        for place, (name, rows) in enumerate(groups.items()):
            axes = chart.figure.add_subplot(lines, _ROSES_A_ROW, place + 1, projection="polar")
            sectors = np.rint(azimuth_deg[rows[confident[rows]]] / 15).astype(int) % 24
            angles, counts = np.radians(np.arange(0, 360, 15)), np.bincount(sectors, minlength=24)
            axes.bar(angles, counts, np.radians(15), color=pages.COLOURS[place])
            axes.set(title=f"{name} ({len(rows)})", xticks=angles[::6], yticks=[])
    yield pages.Section("Directions", "Events with a confident direction, by class.", chart.svg)


def render_summary(method: Method, events: Table, files: Table) -> bytes:
    problems = [[name, status, message] for name, status, _, message in files.rows if message]
    sections = list(_charts(events, files))
    if problems:
        caption = f"{len(problems)} in all; files.csv lists every one."
        header, rows = ["File", "Status", "Message"], problems[:_MOST_PROBLEMS]
        sections.append(pages.Section("Files to look at", caption, header=header, rows=rows))
    hours = sum(filter(None, files.column("duration_s"))) / 3600
    return pages.render_page(
        title="Events",
        subtitle=f"Found by {method.name}. The azimuths' frame is {method.frame}.",
        tiles=[
            ("Events", str(len(events.rows))),
            ("Hours", f"{hours:.2f}"),
            ("Files", str(len(files.rows))),
            ("Failed", str(files.column("status").count("failed"))),
        ],
        sections=sections,
    )
