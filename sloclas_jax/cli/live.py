"""Listens, and shows the heading on a local page.

Give --device for a sound card, a file to replay, or - for raw PCM on standard input. With none of
them, a simulated person walks round the array.

Example: sloclas live --array=head --device=default --channels=0,1 --osc=127.0.0.1:7400
"""

import collections
import contextlib
import dataclasses
import signal
from collections.abc import Sequence

from absl import flags

from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import (
    CaptureSettings,
    FilterSettings,
    LiveSettings,
    PageSettings,
    ScoreSettings,
)

TAKES_PATHS = True


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("list_devices", False, "List the sound cards, and stop.", flag_values=values)
    settings_flags.define(values, ScoreSettings, without=["frames"])
    for kind in (CaptureSettings, LiveSettings, PageSettings, FilterSettings):
        settings_flags.define(values, kind)


def run(values: flags.FlagValues, paths: Sequence[str]) -> None:
    require(len(paths) <= 1, "live takes one file")
    scoring, filter = (
        settings_flags.read(values, ScoreSettings),
        settings_flags.read(values, FilterSettings),
    )
    capture, page = (
        settings_flags.read(values, CaptureSettings),
        settings_flags.read(values, PageSettings),
    )
    settings = settings_flags.read(values, LiveSettings)
    if not (paths or capture.device or scoring.workdir or scoring.array):
        scoring = dataclasses.replace(scoring, array="head")

    from sloclas_jax.live import devices, session
    from sloclas_jax.scoring.method import load_method

    if values.list_devices:
        print(devices.list_devices())
        return
    with contextlib.ExitStack() as stack:
        path, method = next(iter(paths), None), load_method(scoring, filter)
        live = session.Session(path, method, capture, settings, page, stack)
        print(
            f"Listening to {live.source.name} with {method.name}. The frame is {live.method.frame}."
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, live.stop))
        print(f"Open {live.board.url} to watch. Ctrl-C stops.", flush=True)
        collections.deque(live.run(), maxlen=0)
        print(live.summary())
