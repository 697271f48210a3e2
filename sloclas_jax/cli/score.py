"""Finds what happened, when and from where, in files, folders or URLs. The same command resumes.

Example: sloclas score recordings --array=respeaker_v2 --out=results

With --runner, flags that are not listed here go to Beam as pipeline options.
"""

import functools
import sys
from collections.abc import Sequence

from absl import flags

from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import FilterSettings, OutputSettings, ScoreSettings

TAKES_PATHS = TAKES_OTHER_FLAGS = True
_FAILURES_SHOWN = 10
_LOW_TOP_HZ = 7000


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder, or fsspec URL, for results.", flag_values=values)
    for kind in (ScoreSettings, OutputSettings, FilterSettings):
        settings_flags.define(values, kind)
    flags.DEFINE_string(
        "runner", None, "Score on Apache Beam: DirectRunner, FlinkRunner ...", flag_values=values
    )


def run(values: flags.FlagValues, arguments: Sequence[str]) -> None:
    paths = [argument for argument in arguments if not argument.startswith("--")]
    options = [argument for argument in arguments if argument.startswith("--")]
    require(values.runner or not options, f"unknown flag: {' '.join(options)}")
    require(paths, "score needs the files or folders to score")
    require(values.out, "score needs --out")
    settings, output, filter = (
        settings_flags.read(values, ScoreSettings),
        settings_flags.read(values, OutputSettings),
        settings_flags.read(values, FilterSettings),
    )

    from sloclas_jax.scoring import archive, beam, inputs, method, store

    runner: archive.Runner = archive.score_here
    if values.runner:
        runner = functools.partial(beam.score_on_beam, runner=values.runner, options=options)
    recordings, chosen = inputs.find_inputs(paths), method.load_method(settings, filter)
    require(len(recordings) == 1 or not settings.yaw, "--yaw belongs to one recording; give one")
    print(f"Scoring {len(recordings)} file(s) with {chosen.name}. The frame is {chosen.frame}.")
    if (top_hz := chosen.steering.centres_hz[-1]) < _LOW_TOP_HZ:
        print(f"Only sounds under {top_hz / 1000:.1f} kHz are found, given this array and rate.")
    results, events, skipped = archive.score_archive(
        recordings, store.Store(values.out), chosen, output, runner
    )
    hours = sum(result.duration_s for result in results.values()) / 3600
    print(f"{events} event(s) in {hours:.2f} h; {skipped} file(s) were already done.")
    if noted := [name for name, result in results.items() if result.message and not result.error]:
        print(
            f"{len(noted)} file(s) have a message, such as {noted[0]}: {results[noted[0]].message}"
        )
    print(f"Results: {values.out}/events.csv")
    if failures := [
        result.error if result.error.startswith(name) else f"{name}: {result.error}"
        for name, result in results.items()
        if result.error
    ]:
        print(*failures[:_FAILURES_SHOWN], sep="\n", file=sys.stderr)
        sys.exit(f"error: {len(failures)} file(s) failed; see {values.out}/files.csv")
