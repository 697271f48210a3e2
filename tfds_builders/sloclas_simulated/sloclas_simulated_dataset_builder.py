"""tfds build tfds_builders/sloclas_simulated"""

from pathlib import Path

from sloclas_jax.corpus import builder, clips, simulation


class SloclasSimulated(builder.CorpusBuilder):
    """Ten synthetic classes of sound, in a simulated studio. Not SLoClas."""

    def open_input(self, manual_dir: Path) -> tuple[clips.Corpus, None]:
        return simulation.built_in_corpus(), None
