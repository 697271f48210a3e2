"""Cuts takes into a labelled corpus: by the cue sheet if there is one, or else by energy alone.

The folder is one that `record` made, or any folder of takes with names like 90_deg.wav.

Example: sloclas segment campaign --out=clips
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
    flags.DEFINE_string("out", None, "The corpus folder to write.", flag_values=values)
    settings_flags.define(values, TakeSettings)


def run(values: flags.FlagValues, paths: Sequence[str]) -> None:
    require(len(paths) == 1 and values.out, "segment needs one folder of takes, and --out")
    settings, out = settings_flags.read(values, TakeSettings), Path(values.out)

    from sloclas_jax.corpus.campaign import segmenting

    results = segmenting.segment(Path(paths[0]), out, settings)
    for done in results:
        if done.message:
            print(f"{done.take.path}: {done.status}: {done.message}", file=sys.stderr)
    clips, used = (
        sum(len(done.clips) for done in results),
        sum(bool(done.clips) for done in results),
    )
    how = "energy alone" if all(done.drift_ppm is None for done in results) else "the cue sheet"
    print(f"Cut {clips} clips from {used} of {len(results)} takes, by {how}.")
    print(f"See {out / segmenting.PLOT}.")
