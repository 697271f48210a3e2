"""The same scorer as an Apache Beam pipeline. Workers write to the store, as one process does."""

import os
from collections.abc import Sequence

from sloclas_jax.errors import InputError, missing_extra, require
from sloclas_jax.scoring import worker
from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.store import Store

# Small files travel together, up to this size, so that they can share a tape.
_BUNDLE_BYTES = 1 << 27
_LEAST_BUNDLES = 64
_LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def bundle(inputs: Sequence[Input]) -> list[list[Input]]:
    limit = min(_BUNDLE_BYTES, sum(recording.size for recording in inputs) // _LEAST_BUNDLES + 1)
    bundles: dict[int, list[Input]] = {}
    passed = 0
    for recording in inputs:
        bundles.setdefault(passed // limit, []).append(recording)
        passed += recording.size
    return list(bundles.values())


def _score_bundle(inputs: list[Input], method: Method, location: str) -> None:
    worker.score_into(Store(location), method, inputs)


def score_on_beam(
    store: Store, method: Method, inputs: Sequence[Input], *, runner: str, options: Sequence[str]
) -> None:
    """The method, weights and all, travels with the pipeline, so workers need no run folder."""
    # Otherwise google-auth, which Beam imports, probes the network for a cloud host.
    if "dataflow" not in runner.lower():
        os.environ.setdefault("NO_GCE_CHECK", "true")
    try:
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
    except ImportError as error:
        raise missing_extra("--runner", "beam") from error

    # Beam's own DirectRunner would download a binary; this one is the same, in Python.
    if runner.lower().removesuffix("runner") in ("direct", "fnapi"):
        runner = _LOCAL_RUNNER
    pipeline_options = PipelineOptions(list(options))
    known = pipeline_options.get_all_options()
    for option in options:
        name = option.partition("=")[0]
        require(not name.startswith("--") or name[2:] in known, f"Beam has no option {name}")
    try:
        pipeline = beam.Pipeline(runner, pipeline_options)
    except ValueError as error:
        raise InputError(f"--runner={runner}: {error}") from error
    with pipeline:
        shared = beam.pvalue.AsSingleton(pipeline | "Method" >> beam.Create([method]))
        bundles = pipeline | "Bundles" >> beam.Create(bundle(inputs))
        bundles | "Score" >> beam.Map(_score_bundle, shared, store.url)
