"""Plays your sounds from each position in turn, and records them. The same command resumes.

A page shows where the loudspeaker goes next. With --person there is no loudspeaker: someone follows
the arrow and makes noise. With --export, only the playback file is written, for any recorder.

Example: sloclas record --sounds=sounds --array=respeaker_v2 --device=ReSpeaker --out=campaign
"""

from pathlib import Path

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import CaptureSettings, PageSettings, RecordSettings, TakeSettings


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The campaign's folder.", flag_values=values)
    for kind in (RecordSettings, TakeSettings, CaptureSettings, PageSettings):
        settings_flags.define(values, kind)


def run(values: flags.FlagValues) -> None:
    require(values.out, "record needs --out")
    settings, picked = (
        settings_flags.read(values, RecordSettings),
        settings_flags.read(values, TakeSettings),
    )
    capture, page = (
        settings_flags.read(values, CaptureSettings),
        settings_flags.read(values, PageSettings),
    )
    require(
        settings.export or capture.device,
        "record needs --device; see `sloclas live --list_devices`",
    )

    from sloclas_jax.audio.channels import ChannelRule
    from sloclas_jax.corpus.campaign import playback, takes
    from sloclas_jax.geometry import load_array
    from sloclas_jax.live import devices, recording, server

    out, array = Path(values.out), load_array(picked.array) if picked.array else None
    with files.claim_folder(out):
        played = recording.prepare(out, settings, array, picked.channels)
        if settings.export:
            example = takes.take_path(out, 90)
            print(
                f"Play {out / playback.PLAYBACK} from each position. Save the takes like {example}."
            )
            return
        source = devices.Capture(capture, picked.channels)
        with server.serving(page.host, page.port) as board:
            print(f"Open {board.url} to follow the arrow.", flush=True)
            count = recording.record(
                out, played, settings, source, ChannelRule(picked.channels, array), board
            )
    print(
        f"Recorded {count} take(s); every position has one. Next: sloclas segment {out} --out=clips"
    )
