"""Scoring recordings from start to end: reading them, and turning what is found into results."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from sloclas_jax.audio import band, health
from sloclas_jax.audio.reading import BLOCK_SAMPLES
from sloclas_jax.audio.resampling import resample_blocks
from sloclas_jax.errors import InputError
from sloclas_jax.scoring import judging, scorer
from sloclas_jax.scoring.judging import Opinion, Verdict
from sloclas_jax.scoring.method import Method
from sloclas_jax.settings import HOP_S
from sloclas_jax.tracking import wiring
from sloclas_jax.tracking.events import Candidate
from sloclas_jax.tracking.frames import Frames, FrameTracker, centre_s

_STOCK_EVERY_S = 2
# Segments that overhang a recording are never active, so an event this near an end reaches it.
_EDGE_S = 0.2
# A network's heads take nearly as long for one event as for many.
_BLOCKS_JUDGED_TOGETHER = 8


class Source(Protocol):
    """An open recording, such as an `AudioFile`."""

    name: object
    sample_rate: int
    channels: int
    damage: str | None

    def blocks(self, frames: int) -> Iterator[np.ndarray]: ...


Opener = Callable[[], AbstractContextManager[Source]]


class Event(NamedTuple):
    """`azimuth_confidence` is the chance that the azimuth is within 10°."""

    start_s: float
    end_s: float
    azimuth_deg: float
    azimuth_confidence: float
    class_name: str | None
    class_probability: float | None

    def without_class(self) -> "Event":
        return self._replace(class_name=None, class_probability=None)


@dataclasses.dataclass
class Result:
    """One recording's outcome. `edges` is what is known of events that may go on elsewhere."""

    duration_s: float = 0.0
    sample_rate: int = 0
    events: list[Event] = dataclasses.field(default_factory=list)
    edges: dict[int, Opinion] = dataclasses.field(default_factory=dict)
    error: str | None = None
    damage: str | None = None
    no_class: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def status(self) -> str:
        return "failed" if self.error else "recovered" if self.damage else "ok"

    @property
    def message(self) -> str:
        return self.error or "; ".join(filter(None, [self.damage, *self.notes, self.no_class]))

    def finish(self, event: Event, *, at_end: bool = True) -> Event:
        """The event in the light of all that has been read."""
        if at_end and event.end_s > self.duration_s - _EDGE_S:
            event = event._replace(end_s=self.duration_s)
        return event.without_class() if self.no_class else event


class Progress(NamedTuple):
    """More of one recording. `result` comes with the last of it."""

    recording: int
    seconds: float
    frames: list[Frames]
    result: Result | None


def read_pieces(
    method: Method, source: Source, channels: tuple[int, ...], result: Result
) -> Iterator[np.ndarray]:
    """The source as the scorer takes it. What reading shows goes into `result`."""
    intake = method.intake
    result.sample_rate = source.sample_rate
    meter = band.Meter() if method.lacking_band(0) else None
    checkup = health.Checkup(source.sample_rate, channels)
    pieces = source.blocks(BLOCK_SAMPLES // source.channels)
    if channels != tuple(range(source.channels)):
        pieces = (piece[:, channels] for piece in pieces)

    def take_stock() -> None:
        result.damage, result.notes = source.damage or checkup.damage, checkup.notes
        if meter:
            result.no_class = method.lacking_band(meter.upper_edge_hz(source.sample_rate))

    def counted() -> Iterator[np.ndarray]:
        samples = 0
        take_stock()
        for piece in checkup.mend(pieces):
            if meter:
                meter.add(piece)
            samples += len(piece)
            # A stream has no end to wait for.
            if samples / source.sample_rate // _STOCK_EVERY_S > result.duration_s // _STOCK_EVERY_S:
                take_stock()
            result.duration_s = samples / source.sample_rate
            yield piece

    yield from resample_blocks(
        counted(), from_rate=source.sample_rate, to_rate=intake.sample_rate, channels=len(channels)
    )
    take_stock()
    if not result.duration_s:
        raise InputError(f"{source.name}: {result.damage or 'holds no samples'}")


def event_of(candidate: Candidate, verdict: Verdict) -> Event:
    start_s, end_s = centre_s(candidate.first), centre_s(candidate.last) + HOP_S / 2
    return Event(start_s if start_s > _EDGE_S else 0.0, end_s, *verdict)


@dataclasses.dataclass
class _Recording:
    """One recording on its way through the scorer."""

    number: int
    method: Method
    tracker: FrameTracker
    result: Result = dataclasses.field(default_factory=Result)
    closer: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)
    source: Source | None = None
    channels: tuple[int, ...] = ()
    tally: wiring.Tally | None = None

    @classmethod
    def open(cls, number: int, opener: Opener, method: Method) -> "_Recording":
        recording = cls(number, method, FrameTracker(method.filter))
        with recording._noting_failure():
            source = recording.closer.enter_context(opener())
            recording.method = method.at_rate(source.sample_rate)
            recording.channels = method.intake.channels.choose(source.channels, source.name)
            recording.source, recording.tally = source, wiring.Tally(recording.channels)
        return recording

    def pieces(self) -> Iterator[np.ndarray]:
        with self._noting_failure(), self.closer:
            if self.source:
                yield from read_pieces(self.method, self.source, self.channels, self.result)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.result.error = str(error)
        except Exception as error:  # A remote file system may raise anything.
            self.result.error = f"cannot be read: {error!r}"

    def advance(self, update: scorer.Update, judged: Iterator[tuple[Opinion, Verdict]]) -> Progress:
        for candidate, each in zip(update.events, judged, strict=False):
            self._keep(candidate, *each)
        if self.tally:
            self.tally.add(update.symptoms)
        frames = []
        if update.scores is not None:
            settled = self.tracker.feed(update.scores, update.active, ends=update.ends)
            frames = [Frames(*each[:2], *map(self.method.fold, each[2:])) for each in settled]
        result = self._finish() if update.ends else None
        return Progress(self.number, len(update.active) * HOP_S, frames, result)

    def _keep(self, candidate: Candidate, opinion: Opinion, verdict: Verdict) -> None:
        event = event_of(candidate, verdict)
        if candidate.open_ended or event.start_s <= self.method.settings.max_gap_s + _EDGE_S:
            self.result.edges[len(self.result.events)] = opinion
        self.result.events.append(event)

    def _finish(self) -> Result:
        result = self.result
        if result.error or not (self.source and self.tally):
            return Result(error=result.error)
        if fault := self.tally.fatal():
            return Result(error=f"{self.source.name}: {fault}")
        result.notes += self.tally.notes()
        result.events = list(map(result.finish, result.events))
        return result


def score_recordings(method: Method, openers: Iterable[Opener]) -> Iterator[Progress]:
    """Scores recordings in order, those of one rate on one tape. A bad one fails alone."""
    recordings = (_Recording.open(number, opener, method) for number, opener in enumerate(openers))
    for at_rate, group in itertools.groupby(recordings, key=lambda recording: recording.method):
        yield from _score_tape(at_rate, group)


def _score_tape(method: Method, recordings: Iterator[_Recording]) -> Iterator[Progress]:
    under_way: collections.deque[_Recording] = collections.deque()

    def pieces() -> Iterator[Iterator[np.ndarray]]:
        for recording in recordings:
            under_way.append(recording)
            yield recording.pieces()

    stream = scorer.stream(method, pieces(), scores=method.settings.frames)
    while blocks := list(itertools.islice(stream, _BLOCKS_JUDGED_TOGETHER)):
        updates = list(itertools.chain.from_iterable(blocks))
        opinions = judging.consider(method, [event for each in updates for event in each.events])
        judged = zip(opinions, judging.judge(method, opinions), strict=True)
        for update in updates:
            recording = under_way.popleft() if update.ends else under_way[0]
            yield recording.advance(update, judged)
