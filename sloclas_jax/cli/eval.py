"""Scores a run on its held-out clips, or on all of another corpus.

With --array and no --workdir, it scores the training-free localiser. On a corpus with tracks, it
compares the raw estimates, the moving average, the filter and the smoother.

Example: sloclas eval --workdir=runs/studio --corpus=other_room --out=results/other_room
"""

from pathlib import Path

from absl import flags

from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.settings import (
    DEFAULT_WORKDIR,
    DataSettings,
    FilterSettings,
    NoiseStudySettings,
    ScoreSettings,
)


def define_flags(values: flags.FlagValues) -> None:
    settings_flags.define(
        values, ScoreSettings, without=["array", "channels", "yaw", "max_gap_s", "frames"]
    )
    settings_flags.define(values, DataSettings)
    flags.DEFINE_string(
        "test_fold", None, "Score only this fold of the corpus.", flag_values=values
    )
    flags.DEFINE_string(
        "out",
        None,
        "Where results go. Default: the run folder, or eval/NAME in it for another corpus.",
        flag_values=values,
    )
    settings_flags.define(values, NoiseStudySettings)
    settings_flags.define(values, FilterSettings)


def run(values: flags.FlagValues) -> None:
    data = settings_flags.read(values, DataSettings)
    workdir = None if data.array and not values.workdir else Path(values.workdir or DEFAULT_WORKDIR)
    study, filter = (
        settings_flags.read(values, NoiseStudySettings),
        settings_flags.read(values, FilterSettings),
    )
    out = Path(values.out) if values.out else None

    from sloclas_jax.evaluation import job

    print(job.evaluate(job.Request(workdir, data, values.test_fold, out, study, filter)))
