"""What may be wrong with the input, judged over the last few seconds."""

import sys
from collections.abc import Callable

from sloclas_jax.errors import InputError
from sloclas_jax.live.following import Moment
from sloclas_jax.live.meters import CLIPPING, Meters
from sloclas_jax.tracking import wiring

_EVERY, _LEAST = 50, 10


class Watch:
    """`warning` is for the page, and is printed when it changes. `others` gives more of them."""

    def __init__(
        self,
        source: object,
        channels: tuple[int, ...],
        meters: Meters,
        others: Callable[[], list[str | None]],
    ) -> None:
        self._source, self._channels, self._meters, self._others = source, channels, meters, others
        self._tally, self._peak = wiring.Tally(channels), 0.0
        self.warning = ""

    def add(self, moment: Moment) -> None:
        self._tally.add(moment.symptoms)
        self._peak = max(self._peak, self._meters.peak())
        if self._tally.segments == _EVERY:
            self.judge()

    def judge(self) -> None:
        """An inverted channel is an error, since its directions would be wrong and look right."""
        if self._tally.segments < _LEAST:
            return
        fatal = self._tally.fatal()
        if self._tally.is_opposed:
            raise InputError(f"{self._source}: {fatal}")
        faults = [
            *([fatal] if fatal else self._tally.notes(timed=False)),
            "every channel is silent; is it muted?" if not self._peak else None,
            "it is clipping" if self._peak >= CLIPPING else None,
            *self._others(),
        ]
        warning = "; ".join(filter(None, faults))
        if warning and warning != self.warning:
            print(f"{self._source}: {warning}", file=sys.stderr, flush=True)
        self._tally, self._peak, self.warning = wiring.Tally(self._channels), 0.0, warning
