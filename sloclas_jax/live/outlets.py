"""Where moments go besides the page: to OSC, and to tables."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from pythonosc.udp_client import SimpleUDPClient

from sloclas_jax import files, tables
from sloclas_jax.errors import InputError, require
from sloclas_jax.live.following import Moment
from sloclas_jax.scoring import outputs
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.worker import frame_lines

Outlet = Callable[[Moment], None]


def to_osc(address: str) -> Outlet:
    """Sends the belief, a float for each degree from 0, to /heading."""
    host, _, port = address.rpartition(":")
    require(host and port.isdecimal() and 0 < int(port) < 65536, "--osc must be HOST:PORT")
    try:
        # Looked up once, not for each message.
        client = SimpleUDPClient(socket.gethostbyname(host), int(port))
    except (OSError, UnicodeError) as error:
        raise InputError(f"--osc={address}: cannot find {host}") from error

    def send(moment: Moment) -> None:
        with contextlib.suppress(OSError):  # The listener may come and go.
            client.send_message("/heading", moment.belief.tolist())

    return send


@contextlib.contextmanager
def to_tables(out: Path, method: Method, name: str) -> Iterator[Outlet]:
    """`events.csv` and the causal columns of `frames.csv`, which grow by whole lines."""
    require(files.is_empty(out), f"{out}: holds files; choose another --out")
    with (
        files.claim_folder(out),
        (out / "events.csv").open("xb", 0) as events,
        (out / "frames.csv").open("xb", 0) as frames,
    ):
        files.write_json(out / "live.json", {"method": method.name, "frame": method.frame})
        events.write(tables.csv_bytes([outputs.events_table({}, None, None).header]))
        frames.write(tables.csv_bytes([["file", *Moment._fields[:4]]]))
        prefix = tables.csv_bytes([[name, ""]])[:-1]

        def write(moment: Moment) -> None:
            frames.write(prefix + frame_lines([np.array([value]) for value in moment[:4]]))
            events.write(
                tables.csv_bytes(outputs.events_table({name: moment.ended}, None, None).rows)
            )

        yield write
