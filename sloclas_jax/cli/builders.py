"""Prints the folder that holds the TFDS builders, wherever the package is installed.

Example: sloclas builders, as in: tfds build "$(sloclas builders)/sloclas" --manual_dir=downloads
"""

import importlib.util
from pathlib import Path

from absl import flags

from sloclas_jax.errors import missing_extra


def define_flags(values: flags.FlagValues) -> None:
    """It has none."""


def run(values: flags.FlagValues) -> None:
    if not all(map(importlib.util.find_spec, ["tensorflow", "apache_beam", "mlcroissant"])):
        raise missing_extra("the tfds command", "tfds")
    package = Path(__file__).parent.parent
    # A wheel has them inside the package, and a clone beside it.
    print(
        next(p for p in (package / "tfds_builders", package.parent / "tfds_builders") if p.is_dir())
    )
