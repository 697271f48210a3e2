"""Starting from another run's weights."""

from typing import Any

import numpy as np
from flax import traverse_util

from sloclas_jax import runs
from sloclas_jax.errors import require
from sloclas_jax.training.step import State

_CLASS_LAYER = "class_out"
# These describe the array in its labels' frame, so each run measures its own.
_OWN_CONSTANTS = ("constants", "bearing")


def check_parent(run: runs.Run, parent: runs.Run) -> None:
    """No weight of `slcnet_plus` belongs to an array, so it alone may move to another."""
    where, model = run.settings.init_from, parent.settings.model
    require(run.settings.model == model, f"{where}: is a run of {model}; add --model={model}")
    require(
        model == "slcnet_plus"
        or (run.features, run.microphones) == (parent.features, parent.microphones),
        f"{where}: takes {parent.microphones} microphones and {parent.features},"
        f" but this run has {run.microphones} and {run.features}",
    )


def inherit(fresh: State, classes: tuple[str, ...], parent: runs.Run) -> State:
    """The parent's weights and statistics wherever it has them. Classes carry over by name."""
    theirs = traverse_util.flatten_dict(parent.variables)
    shared = [name for name in classes if name in parent.classes]

    def choose(path: tuple[Any, ...], own: Any) -> Any:
        if path not in theirs or path[:2] == _OWN_CONSTANTS:
            return own
        if _CLASS_LAYER not in path:
            return theirs[path] if theirs[path].shape == own.shape else own
        values = np.array(own)
        for name in shared:
            values[..., classes.index(name)] = theirs[path][..., parent.classes.index(name)]
        return values

    fixed = dict(traverse_util.path_aware_map(choose, fresh.variables))
    return fresh._replace(params=fixed.pop("params"), fixed=fixed)
