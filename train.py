"""The same as `sloclas train`."""

import sys

from sloclas_jax.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
