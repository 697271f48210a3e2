"""From moments to the states that the page draws."""

import collections
from typing import Any

import numpy as np

from sloclas_jax.live.following import Moment
from sloclas_jax.live.meters import Meters
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Event

_RECENT_EVENTS = 6


def describe(event: Event) -> str:
    """A line for the terminal."""
    name = event.class_name and "".join(filter(str.isprintable, event.class_name))
    what = f"  {name} ({event.class_probability:.0%})" if name else ""
    where = f"{round(event.azimuth_deg) % 360:3d}° ({event.azimuth_confidence:.0%})"
    return f"{event.start_s:9.2f} to {event.end_s:.2f} s  {where}{what}"


class Display:
    def __init__(self, method: Method, source: object) -> None:
        array = method.steering.array
        self._method, self.meters = method, Meters(method.steering.settings, len(array))
        self._events: collections.deque[dict[str, Any]] = collections.deque(maxlen=_RECENT_EVENTS)
        self._heard: dict[str, Any] = dict.fromkeys(["heading_deg", "event", "ears"])
        self._fixed = {
            "source": str(source),
            "method": method.name,
            "frame": method.frame,
            "head": array.is_head,
            "positions_m": array.positions_m,
        }
        if array.is_head:
            self.meters.ears()  # Compiles.

    def state(self, moment: Moment) -> dict[str, Any]:
        """Through a pause, the last heading, class and differences stay up."""
        self._events.extendleft(
            event._asdict() for event in sorted(moment.ended, key=lambda e: e.start_s)
        )
        if moment.active:
            self._heard = {
                "heading_deg": moment.tracked_azimuth_deg,
                "event": moment.ongoing and moment.ongoing._asdict(),
                "ears": self.meters.ears() if self._fixed["head"] else None,
            }
        yaw = self._method.yaw
        return {
            **self._fixed,
            **self._heard,
            "time_s": moment.time_s,
            "active": moment.active,
            "belief": moment.belief.astype(float).round(5).tolist(),
            "yaw_deg": float(yaw(np.array([moment.time_s]))[0]) if yaw else None,
            "levels_db": self.meters.levels_db(),
            "events": list(self._events),
        }
