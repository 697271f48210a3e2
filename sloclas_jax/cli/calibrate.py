"""Finds the turn, mirror and channel order that reconcile an array file with labelled clips.

It also names dead, duplicated and inverted channels. For a head, it finds swapped ears, unequal
gains and a reversed yaw.

Example: sloclas calibrate --corpus=clips --array=respeaker_v2 --out=my_array.json
"""

from pathlib import Path

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import InputError, require
from sloclas_jax.settings import DataSettings


def define_flags(values: flags.FlagValues) -> None:
    settings_flags.define(values, DataSettings)
    flags.DEFINE_string("out", None, "The corrected array file to write.", flag_values=values)
    flags.DEFINE_bool(
        "resize", False, "Also scale the array to fit the delays.", flag_values=values
    )


def run(values: flags.FlagValues) -> None:
    data = settings_flags.read(values, DataSettings)
    require(values.out and (data.corpus or data.dataset), "calibrate needs --corpus and --out")
    out = Path(values.out)

    from sloclas_jax.corpus import calibrating, selection
    from sloclas_jax.corpus.folder import ARRAY

    corpus = selection.open_data(selection.resolve(data))
    given = Path(data.array) if data.array else (corpus.folder or Path()) / ARRAY
    if out.exists():
        is_ours = out.suffix == ".json" and "calibration" in files.read_json(out)
        require(
            is_ours and out.resolve() != given.resolve(), f"{out}: exists; choose another --out"
        )
    array, findings, remarks = calibrating.calibrate(corpus, data.channels, resize=values.resize)
    print(*(remarks if array else remarks[:-1]), sep="\n")
    if array is None:
        raise InputError(f"{corpus.name}: the clips cannot decide: {remarks[-1]}")
    files.write_json(out, {**array.to_json(), "calibration": findings})
    print(f"Wrote {out}.")
