"""tfds build tfds_builders/sloclas --manual_dir=DOWNLOAD_FOLDER"""

from pathlib import Path

from sloclas_jax.corpus import builder, clips, sloclas
from sloclas_jax.errors import InputError


class Sloclas(builder.CorpusBuilder):
    """SLoClas: 10 classes of sound from 72 azimuths on 4 microphones, and noise from 4."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        f"put {sloclas.ARCHIVE} from Zenodo record 5211296, or its unpacked tree, in --manual_dir"
    )

    def open_input(self, manual_dir: Path) -> tuple[clips.Corpus, Path]:
        corpus = sloclas.open_sloclas(manual_dir) if manual_dir.exists() else None
        if corpus is None:
            raise InputError(f"{manual_dir}: no SLoClas here; {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        return corpus, manual_dir
