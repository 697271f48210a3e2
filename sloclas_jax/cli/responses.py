"""Turns the sweeps in a campaign's takes into impulse responses, for `simulate --responses`.

Example: sloclas responses campaign --out=my_room
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import TakeSettings

TAKES_PATHS = True


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder of responses to write.", flag_values=values)
    settings_flags.define(values, TakeSettings)


def run(values: flags.FlagValues, paths: Sequence[str]) -> None:
    require(len(paths) == 1 and values.out, "responses needs one campaign folder, and --out")
    settings, out = settings_flags.read(values, TakeSettings), Path(values.out)

    from sloclas_jax.corpus.campaign import sweeps

    results = sweeps.measure_responses(Path(paths[0]), out, settings)
    for each in results:
        if each.message:
            print(
                f"{each.take.path}: {'' if each.response else 'left out: '}{each.message}",
                file=sys.stderr,
            )
    count, rt60_s = (
        len({each.take.azimuth_deg for each in results if each.response}),
        sweeps.median_rt60_s(results),
    )
    decay = "too deep in the noise to measure" if rt60_s is None else f"{rt60_s:.2f} s"
    print(f"Wrote {count} responses to {out}. RT60: {decay}.")
