"""Every speed benchmark in turn. Each sets our time beside a peer's, or a floor's."""

import argparse
import importlib

from benchmarks import timing

# The first three need only generated arrays, and so run wherever JAX and PyTorch do.
PARTS = ["features", "shapes", "training", "tracking", "scoring", "inputs", "corpora", "startup"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parts = parser.parse_args().only
    print(timing.describe_machine())
    for part in parts:
        importlib.import_module(f"benchmarks.{part}").main()


if __name__ == "__main__":
    main()
