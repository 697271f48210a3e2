"""Renders mono sounds through a room, or through measured responses, as a labelled corpus.

Example: sloclas simulate --sounds=esc10 --array=respeaker_v2 --out=studio
"""

import dataclasses
from pathlib import Path

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import SimulateSettings


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder to write.", flag_values=values)
    settings_flags.define(values, SimulateSettings)


def run(values: flags.FlagValues) -> None:
    require(values.out, "simulate needs --out")
    settings, out = settings_flags.read(values, SimulateSettings), Path(values.out)

    from sloclas_jax.corpus import folder, scenes, simulation

    studio = simulation.Studio(settings)
    studio.rehearse()
    with files.claim_folder(out):
        folder.start_rendering(
            out, folder.SIMULATION, {**dataclasses.asdict(settings), "input": studio.stamp()}
        )
        if settings.scene_s:
            scenes.write_scenes(studio, out)
            print(f"Wrote {settings.scenes} scene(s) to {out}.")
        else:
            corpus = studio.corpus()
            folder.write_corpus(corpus, out)
            print(f"Wrote {len(corpus.clips)} clips to {out}.")
