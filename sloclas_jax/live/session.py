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
from sloclas_jax.live.watch import Watch
from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Event, Result, Source, read_pieces
from sloclas_jax.settings import CaptureSettings, LiveSettings, PageSettings

_RAW_RATE_HZ = 48_000
_YAW_PATIENCE_S = 3.0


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
        self._yaw_log = yaw.YawLog(self._clock_of)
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
        self._watch = Watch(source.name, self._channels, self._display.meters, self._doubts)
        self._reading = self._stopping = self._over = False
        self._failure: str | None = None
        following.warm_up(self.method)

    def _open_yaw(self, method: Method, host: str, stack: contextlib.ExitStack) -> Any:
        settings, log = self._settings, self._yaw_log
        given = [method.yaw, settings.yaw_port, settings.servo]
        require(sum(map(bool, given)) <= 1, "give one of --yaw, --yaw_port and --servo")
        require(any(given) or not settings.reverse_yaw, "--reverse_yaw needs a yaw to reverse")
        if isinstance(self.source, inputs.Walker):
            require(not any(given), "the simulated head turns by itself; give --device or a file")
            return self.source.yaw_deg if method.steering.array.is_head else None
        if settings.yaw_port:
            stack.enter_context(yaw.listening(log, host, settings.yaw_port))
        elif settings.servo:
            stack.enter_context(
                yaw.sweeping(log, settings.servo, settings.servo_centre_deg, settings.sweep_deg)
            )
        elif not method.yaw:
            return None
        read = method.yaw or log
        return (lambda time_s: -read(time_s)) if settings.reverse_yaw else read

    def _doubts(self) -> list[str | None]:
        unheard = self._settings.yaw_port and self._yaw_log.silent_s > _YAW_PATIENCE_S
        return [self._result.no_class, "no yaw is coming over OSC" if unheard else None]

    def _clock_of(self, time_s: np.ndarray) -> np.ndarray:
        """When some times in the audio were, going by the latest piece."""
        return self._arrived - (self._result.duration_s - time_s)

    @property
    def overruns(self) -> int:
        return self.source.overruns if isinstance(self.source, devices.Capture) else 0

    def stop(self, *_: object) -> None:
        """A signal's handler. It ends the input, so that the events under way are still written."""
        self._stopping = True
        if self._reading:
            raise KeyboardInterrupt

    def _pieces(self) -> Iterator[np.ndarray]:
        source, limit_s = self.source, self._settings.duration_s or np.inf
        if not isinstance(source, devices.Capture | inputs.RawStream):
            source = inputs.Replay(source, paced=not self._settings.fast)
        try:
            self._reading = True
            for piece in read_pieces(self.method, source, self._channels, self._result):
                self._reading, self._arrived = False, time.monotonic()
                self._display.meters.add(piece)
                yield piece
                self._reading, self._failure = True, self._yaw_log.failure
                if self._stopping or self._failure or self._result.duration_s >= limit_s:
                    break
        except KeyboardInterrupt:
            pass
        except InputError as error:
            self._failure = str(error)
        self._reading, self._over = False, True

    def run(self) -> Iterator[following.Moment]:
        """Gives each moment once it has been shown."""
        for moment in map(self._finished, following.follow(self.method, self._pieces())):
            self._watch.add(moment)
            state = self._display.state(moment)
            state |= {"overruns": self.overruns, "warning": self._watch.warning}
            if isinstance(self.source, inputs.Walker):
                state["truth_deg"] = float(self.source.at(np.array([moment.time_s])).azimuth_deg[0])
            self.board.post(state)
            for outlet in self._outlets:
                outlet(moment)
            for event in moment.ended:
                print(describe(event), flush=True)
            yield moment
        if self._failure:
            raise InputError(self._failure)
        self._watch.judge()

    def _finished(self, moment: following.Moment) -> following.Moment:
        def finish(event: Event) -> Event:
            return self._result.finish(event, at_end=self._over)

        ongoing = moment.ongoing and finish(moment.ongoing)
        return moment._replace(ongoing=ongoing, ended=list(map(finish, moment.ended)))

    def summary(self) -> str:
        lines = [f"Heard {self._result.duration_s:.1f} s, with {self.overruns} overrun(s)."]
        return " ".join([*lines, self._result.message]).strip()
