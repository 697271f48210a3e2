"""Starting from another run's weights."""

from typing import Any

import numpy as np

from sloclas_jax import runs
from sloclas_jax.training.step import State

_CLASS_LAYER = "class_out"


def inherit(fresh: State, classes: tuple[str, ...], parent: runs.Run) -> State:
    """The parent's weights and statistics wherever it has them. Classes carry over by name."""

    def merged(own: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
        return {layer: theirs.get(layer, values) for layer, values in own.items()}

    params = merged(fresh.params, parent.variables["params"])
    if classes and parent.classes:
        shared = [name for name in classes if name in parent.classes]
        ours, theirs = (
            [names.index(name) for name in shared] for names in (classes, parent.classes)
        )
        layer = {name: np.array(values) for name, values in fresh.params[_CLASS_LAYER].items()}
        for name, values in layer.items():
            values[..., ours] = params[_CLASS_LAYER][name][..., theirs]
        params[_CLASS_LAYER] = layer
    fixed = {kind: merged(layers, parent.variables[kind]) for kind, layers in fresh.fixed.items()}
    return fresh._replace(params=params, fixed=fixed)
