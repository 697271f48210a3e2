"""The `sloclas` command: one module a subcommand, and the only place that knows flags."""
