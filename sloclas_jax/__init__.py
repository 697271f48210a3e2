"""What made a sound, when, and from which direction.

The exports are lazy, so that importing the package does not import JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sloclas_jax.errors import InputError
    from sloclas_jax.features.stack import extract_features, gcc_phat
    from sloclas_jax.runs import load_run

__all__ = ["InputError", "extract_features", "gcc_phat", "load_run"]

_HOMES = {
    "InputError": "errors",
    "extract_features": "features.stack",
    "gcc_phat": "features.stack",
    "load_run": "runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
