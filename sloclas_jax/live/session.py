"""What `live` does: opens a source and a yaw, and hands each moment to the page and the outlets."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sloclas_jax.errors import InputError, require
from sloclas_jax.live import devices, following, inputs, outlets, server, yaw
from sloclas_jax.live.display import Display, describe
from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Event, Result, Source, read_pieces
from sloclas_jax.settings import CaptureSettings, LiveSettings, PageSettings
from sloclas_jax.tracking import wiring

_RAW_RATE_HZ = 48_000
# Faults of wiring are judged over this many segments at a time.
_CHECK_EVERY = 50


def _open_source(
    path: str | None,
    method: Method,
    capture: CaptureSettings,
    settings: LiveSettings,
    stack: contextlib.ExitStack,
) -> Source:
    array, picked = method.steering.array, method.settings.channels
    if capture.device:
        require(not path, "give a file or --device, not both")
        return devices.Capture(capture, picked)
    if path == "-":
        require(
            capture.input_channels or not picked, "raw input with --channels needs --input_channels"
        )
        shape = capture.sample_rate or _RAW_RATE_HZ, capture.input_channels or len(array)
        return inputs.RawStream(sys.stdin.buffer, *shape, settings.encoding)
    require(
        not (capture.sample_rate or capture.input_channels),
        "--sample_rate and --input_channels describe --device or standard input",
    )
    if path:
        return stack.enter_context(Input(path, path, "").open())
    require(not picked, "the simulated walker has only the array's channels; drop --channels")
    return inputs.Walker(array, method.intake.sample_rate)


class Session:
    """All that is opened closes with `stack`."""

    def __init__(
        self,
        path: str | None,
        method: Method,
        capture: CaptureSettings,
        settings: LiveSettings,
        page: PageSettings,
        stack: contextlib.ExitStack,
    ) -> None:
        self._settings, self._result, self._arrived = settings, Result(), time.monotonic()
        self.source = source = _open_source(path, method, capture, settings, stack)
        method = method.at_rate(source.sample_rate)
        self._channels = tuple(range(source.channels))
        if not isinstance(source, inputs.Walker):
            self._channels = method.intake.channels.choose(source.channels, source.name)
        self.method = dataclasses.replace(method, yaw=self._open_yaw(method, page.host, stack))
        self.board = stack.enter_context(server.serving(page.host, page.port))
        self._outlets = [outlets.to_osc(settings.osc)] if settings.osc else []
        if settings.out:
            tables = outlets.to_tables(Path(settings.out), self.method, str(source.name))
            self._outlets.append(stack.enter_context(tables))
        self._display = Display(self.method, source.name)
        self._tally, self._fault, self._over = wiring.Tally(self._channels), "", False
        following.warm_up(self.method)

    def _open_yaw(self, method: Method, host: str, stack: contextlib.ExitStack) -> Any:
        settings, log = self._settings, yaw.YawLog(self._clock_of)
        given = [method.yaw, settings.yaw_port, settings.servo]
        require(sum(map(bool, given)) <= 1, "give one of --yaw, --yaw_port and --servo")
        require(any(given) or not settings.reverse_yaw, "--reverse_yaw needs a yaw to reverse")
        if settings.yaw_port:
            stack.enter_context(yaw.listening(log, host, settings.yaw_port))
        elif settings.servo:
            stack.enter_context(
                yaw.sweeping(log, settings.servo, settings.servo_centre_deg, settings.sweep_deg)
            )
        elif not method.yaw:
            turns = isinstance(self.source, inputs.Walker) and method.steering.array.is_head
            return getattr(self.source, "yaw_deg", None) if turns else None
        read = method.yaw or log
        return (lambda time_s: -read(time_s)) if settings.reverse_yaw else read

    def _clock_of(self, time_s: np.ndarray) -> np.ndarray:
        """When some times in the audio were, going by the latest piece."""
        return self._arrived - (self._result.duration_s - time_s)

    @property
    def overruns(self) -> int:
        return self.source.overruns if isinstance(self.source, devices.Capture) else 0

    def _pieces(self) -> Iterator[np.ndarray]:
        source = self.source
        if not isinstance(source, devices.Capture | inputs.RawStream):
            source = inputs.Replay(source, paced=not self._settings.fast)
        try:
            for piece in read_pieces(self.method, source, self._channels, self._result):
                self._arrived = time.monotonic()
                self._display.meters.add(piece)
                yield piece
                if self._result.duration_s >= (self._settings.duration_s or np.inf):
                    break
        except KeyboardInterrupt:
            pass  # As at the end of a file, the events under way are closed and written.
        self._over = True

    def _check_wiring(self, moment: following.Moment) -> None:
        self._tally.add(moment.symptoms)
        if self._tally.segments == _CHECK_EVERY:
            fault = self._tally.fatal() or "; ".join(self._tally.notes(timed=False))
            if fault and fault != self._fault:
                print(f"{self.source.name}: {fault}", file=sys.stderr, flush=True)
            if self._tally.fatal() and self._tally.is_opposed:
                raise InputError(f"{self.source.name}: stopped, until the wiring is put right")
            self._tally, self._fault = wiring.Tally(self._channels), fault

    def run(self) -> Iterator[following.Moment]:
        """Gives each moment once it has been shown."""
        for moment in following.follow(self.method, self._pieces()):
            moment = self._finished(moment)
            self._check_wiring(moment)
            state = self._display.state(moment)
            state |= {"overruns": self.overruns, "warning": self._fault or self._result.message}
            if isinstance(self.source, inputs.Walker):
                state["truth_deg"] = float(self.source.at(np.array([moment.time_s])).azimuth_deg[0])
            self.board.post(state)
            for outlet in self._outlets:
                outlet(moment)
            for event in moment.ended:
                print(describe(event), flush=True)
            yield moment

    def _finished(self, moment: following.Moment) -> following.Moment:
        def finish(event: Event) -> Event:
            return self._result.finish(event, at_end=self._over)

        ongoing = moment.ongoing and finish(moment.ongoing)
        return moment._replace(ongoing=ongoing, ended=list(map(finish, moment.ended)))

    def summary(self) -> str:
        lines = [f"Heard {self._result.duration_s:.1f} s, with {self.overruns} overrun(s)."]
        return " ".join([*lines, self._result.message]).strip()
