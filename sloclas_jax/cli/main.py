"""The entry point: picks a command, parses its flags, and turns errors into one line."""

import importlib
import io
import os
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from absl import flags

from sloclas_jax.errors import InputError, require

COMMANDS = {
    "train": "train a model, then evaluate it",
    "eval": "score a model on labelled clips",
    "table2": "train the three models of the paper's Table 2",
    "score": "find events in long recordings",
    "live": "listen, and show the heading on a local page",
    "simulate": "render a labelled corpus",
    "record": "play and record your sounds from each position",
    "segment": "cut those takes into a labelled corpus",
    "responses": "turn their sweeps into impulse responses",
    "calibrate": "reconcile an array file with labelled clips",
    "builders": "print where the TFDS builders are",
}
_HELP = {"-h", "-help", "--help"}


def _overview() -> str:
    lines = [f"  {name:11}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(["Usage: sloclas COMMAND [--help] [flags]", "", *lines])


def _command_help(command: ModuleType, values: flags.FlagValues) -> str:
    lines = [command.__doc__ or "", "Flags:"]
    for name in values:
        flag = values[name]
        default = (
            f"={flag.default_as_str[1:-1]}" if flag.default_as_str and not flag.boolean else ""
        )
        lines += [f"  --{name}{default}", textwrap.indent(textwrap.fill(flag.help, 84), " " * 6)]
    return "\n".join(lines)


def _keep_compiled_code() -> None:
    """Has JAX keep what it compiles between commands, unless the user has set that up."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "sloclas-jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _dispatch(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in _HELP:
        print(_overview())
        return
    name = arguments[0]
    require(name in COMMANDS, f"no command named {name}; there are: {', '.join(COMMANDS)}")
    command = importlib.import_module(f"sloclas_jax.cli.{name}")
    values = flags.FlagValues()
    command.define_flags(values)
    if _HELP & set(arguments):
        print(_command_help(command, values))
        return
    takes_paths = getattr(command, "TAKES_PATHS", False)
    paths = values(list(arguments), known_only=getattr(command, "TAKES_OTHER_FLAGS", False))[1:]
    _keep_compiled_code()
    if takes_paths:
        command.run(values, paths)
    else:
        require(not paths, f"{name} takes only flags, such as --name=value, not: {' '.join(paths)}")
        command.run(values)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a name's letters, or °.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments)
    except (InputError, flags.Error) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {place}{error.strerror or error}")
    except MemoryError:
        sys.exit("error: out of memory; nothing that was finished is lost")
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes.", file=sys.stderr)
        sys.exit(130)
