"""The state of a run between epochs, from which it resumes to the same result."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sloclas_jax import runs
from sloclas_jax.errors import require
from sloclas_jax.training.step import State

CHECKPOINT = "checkpoint.safetensors"
History = list[dict[str, Any]]


def _named_leaves(state: State) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def save(workdir: Path, state: State, history: History) -> None:
    """One file, so that the state and its history never disagree."""
    encoded = np.frombuffer(json.dumps(history).encode(), np.uint8)
    runs.save_arrays(workdir / CHECKPOINT, {"state": _named_leaves(state), "history": encoded})


def restore(workdir: Path, initial: State) -> tuple[State, History]:
    """The last checkpoint; or the initial state, if there is none."""
    path = workdir / CHECKPOINT
    if not path.exists():
        return initial, []
    saved, names = runs.load_arrays(path), _named_leaves(initial)
    require(set(saved.get("state", ())) == set(names), f"{path}: not a checkpoint of this model")
    state = jax.tree.unflatten(jax.tree.structure(initial), [saved["state"][n] for n in names])
    return state, json.loads(saved["history"].tobytes())
