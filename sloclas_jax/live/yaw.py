"""The head's yaw as it happens: heard over OSC, or set through a servo."""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
import serial
from pythonosc.dispatcher import Dispatcher
from pythonosc.osc_server import BlockingOSCUDPServer

from sloclas_jax.corpus.tracks import Yaw, swing_deg
from sloclas_jax.errors import InputError
from sloclas_jax.settings import SWING_S

_KEPT = 1024
_BAUD, _SERVO_STEP_S, _SERVO_PATIENCE_S = 115_200, 0.02, 2.0


class YawLog:
    """Recent yaws by the clock, asked for by the time in the audio."""

    def __init__(self, clock_of: Callable[[np.ndarray], np.ndarray]) -> None:
        self._clock_of = clock_of
        self._points = collections.deque([(time.monotonic(), 0.0)], _KEPT)
        self.failure: str | None = None

    def note(self, yaw_deg: float) -> None:
        self._points.append((time.monotonic(), yaw_deg))

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._points[-1][0]

    def __call__(self, time_s: np.ndarray) -> np.ndarray:
        return Yaw(*np.transpose(self._points.copy()))(self._clock_of(time_s))


@contextlib.contextmanager
def listening(log: YawLog, host: str, port: int) -> Iterator[None]:
    """Notes each number of degrees that is sent to /yaw."""

    def hear(address: str, *values: object) -> None:
        if values and isinstance(values[0], int | float) and math.isfinite(values[0]):
            log.note(values[0])

    dispatcher = Dispatcher()
    dispatcher.map("/yaw", hear)
    try:
        server = BlockingOSCUDPServer((host, port), dispatcher)
    except OSError as error:
        raise InputError(f"--yaw_port={port}: {error.strerror}") from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextlib.contextmanager
def sweeping(
    log: YawLog, port: str, centre_deg: tuple[int, ...], sweep_deg: float
) -> Iterator[None]:
    """Swings the servo about its centre, and leaves it there at the end."""
    try:
        line = serial.Serial(port, _BAUD, write_timeout=_SERVO_PATIENCE_S)
    except serial.SerialException as error:
        raise InputError(f"{port}: no servo here: {error}") from error
    done, (pan_deg, tilt_deg) = threading.Event(), centre_deg

    def turn(yaw_deg: int) -> None:
        line.write(f"{pan_deg + yaw_deg},{tilt_deg}\n".encode())
        log.note(yaw_deg)

    def sweep() -> None:
        start = time.monotonic()
        try:
            while not done.wait(_SERVO_STEP_S):
                turn(round(float(swing_deg(time.monotonic() - start, sweep_deg, SWING_S))))
            turn(0)
        except OSError as error:
            log.failure = f"{port}: the servo has stopped answering ({error}); is it unplugged?"

    thread = threading.Thread(target=sweep, daemon=True)
    with line:
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
