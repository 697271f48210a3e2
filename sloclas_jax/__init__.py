"""What made a sound, when, and from which direction.

The exports are lazy, so that importing the package does not import JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sloclas_jax.errors import InputError
    from sloclas_jax.features.stack import extract_features, gcc_phat
    from sloclas_jax.runs import load_run
    from sloclas_jax.scoring.api import score
    from sloclas_jax.settings import FilterSettings
    from sloclas_jax.tracking.bayes import bayes_filter, bayes_smoother, heading_log_likelihood

__all__ = [
    "FilterSettings",
    "InputError",
    "bayes_filter",
    "bayes_smoother",
    "extract_features",
    "gcc_phat",
    "heading_log_likelihood",
    "load_run",
    "score",
]

_HOMES = {
    "FilterSettings": "settings",
    "InputError": "errors",
    "bayes_filter": "tracking.bayes",
    "bayes_smoother": "tracking.bayes",
    "extract_features": "features.stack",
    "gcc_phat": "features.stack",
    "heading_log_likelihood": "tracking.bayes",
    "load_run": "runs",
    "score": "scoring.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
