"""Clock time from file names, and events that run on from one file into the next."""

import collections
import dataclasses
import datetime as dt
import re
import zoneinfo
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import peak_deg
from sloclas_jax.scoring.judging import Opinion, judge
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Event, Result
from sloclas_jax.tracking.events import same_direction

_CODES = {
    **dict.fromkeys("ymdHIMS", r"\d\d"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": "[A-Za-z]{3}",
    "p": "[AaPp][Mm]",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "%": "%",
}
# Names give whole seconds, so files that meet can seem this far apart.
_CONTIGUOUS_S = 1.0


class Start(NamedTuple):
    """When a file begins, in UTC. Its `recorder` is all of its path but the time."""

    recorder: str
    time: dt.datetime


class Clock:
    def __init__(self, pattern: str, timezone: str) -> None:
        codes = re.findall("%(.?)", pattern)
        require(
            set(codes) <= set(_CODES) and {"Y", "y"} & set(codes),
            f"--time_from_name needs a year, and takes only {' '.join('%' + c for c in _CODES)}",
        )
        parts = re.split("(%.)", pattern)
        expression = "".join(_CODES[p[1]] if p.startswith("%") else re.escape(p) for p in parts)
        self._pattern, self._expression = pattern, re.compile(rf"(?<!\d){expression}(?!\d)")
        self.zone = _zone(timezone)

    def starts_of(self, names: Sequence[str]) -> tuple[dict[str, Start], dict[str, str]]:
        """The start of each file that has one, and why the others do not."""
        starts, errors = {}, {}
        for name in names:
            try:
                starts[name] = self._start_of(name)
            except InputError as error:
                errors[name] = str(error)
        if not starts:
            raise InputError(errors[names[0]])
        return starts, errors

    def _start_of(self, name: str) -> Start:
        """From the last place in the path that fits the pattern."""
        matches = list(self._expression.finditer(name))
        require(matches, f"{name}: has no time like {self._pattern} in its name")
        match = matches[-1]
        try:
            time = dt.datetime.strptime(match[0], self._pattern)
        except (ValueError, re.error) as error:
            raise InputError(f"{name}: {match[0]} is not a time like {self._pattern}") from error
        if time.tzinfo is None:
            time = time.replace(tzinfo=self.zone)
            require(
                time.utcoffset() == time.replace(fold=1).utcoffset(),
                f"{name}: the clocks changed in {self.zone} at {match[0]}, so that time is"
                " ambiguous; give the recorder's fixed offset, as in --timezone=+02:00",
            )
        rest = name[: match.start()] + name[match.end() :]
        # Recorders often start a folder for each day or month.
        recorder = re.sub(time.strftime("%Y[-_/]?%m([-_/]?%d)?"), "", rest)
        return Start(recorder, time.astimezone(dt.UTC))


def _zone(name: str) -> dt.tzinfo:
    try:
        if name[:1] in "+-":
            return dt.datetime.strptime(name, "%z").tzinfo or dt.UTC
        return dt.UTC if name == "UTC" else zoneinfo.ZoneInfo(name)
    except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError) as error:
        raise InputError(f"--timezone={name}: expected one like Europe/Paris or +02:00") from error


@dataclasses.dataclass
class _Open:
    """An event that may go on: where it stands in the tables, and all that it holds so far."""

    file: str
    index: int
    opinion: Opinion


def join_across_files(
    method: Method, results: Mapping[str, Result], starts: Mapping[str, Start]
) -> dict[str, list[Event]]:
    """Each file's events. One that runs on stays with the file where it began, and ends past it."""
    events = {name: list(result.events) for name, result in results.items()}
    recorders = collections.defaultdict(list)
    for name in sorted(starts, key=starts.__getitem__):
        recorders[starts[name].recorder, results[name].sample_rate].append(name)
    absorbed = set()
    for (_, sample_rate), names in recorders.items():
        open_events: list[_Open] = []
        for before, name in zip([None, *names], names, strict=False):
            if before:
                step_s = (starts[name].time - starts[before].time).total_seconds()
                if abs(step_s - results[before].duration_s) > _CONTIGUOUS_S:
                    open_events = []
            earlier, open_events = open_events, []
            for index, opinion in results[name].edges.items():
                event = events[name][index]
                for held in earlier:
                    shift_s = (starts[name].time - starts[held.file].time).total_seconds()
                    first = events[held.file][held.index]
                    gap_s = shift_s + event.start_s - first.end_s
                    if gap_s <= method.settings.max_gap_s and _agree(method, held.opinion, opinion):
                        held.opinion = held.opinion.merge(opinion)
                        (verdict,) = judge(method.at_rate(sample_rate), [held.opinion])
                        joined = Event(
                            first.start_s, max(first.end_s, shift_s + event.end_s), *verdict
                        )
                        known = first.class_name and event.class_name
                        events[held.file][held.index] = joined if known else joined.without_class()
                        absorbed.add((name, index))
                        open_events.append(held)
                        break
                else:
                    open_events.append(_Open(name, index, opinion))
    return {
        name: [event for index, event in enumerate(found) if (name, index) not in absorbed]
        for name, found in events.items()
    }


def _agree(method: Method, earlier: Opinion, later: Opinion) -> bool:
    fold = method.steering.array.fold
    earlier_deg, later_deg = (float(fold(peak_deg(p.response))) for p in (earlier, later))
    return same_direction(later_deg, earlier_deg, later.response)
