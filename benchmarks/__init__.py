"""Speed and accuracy beside peers. `docs/benchmarks.md` has the command for each figure."""
