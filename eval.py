"""The same as `sloclas eval`."""

import sys

from sloclas_jax.cli.main import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
