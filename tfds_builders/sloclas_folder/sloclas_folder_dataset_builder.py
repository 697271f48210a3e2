"""tfds build tfds_builders/sloclas_folder --manual_dir=CORPUS"""

from sloclas_jax.corpus import builder


class SloclasFolder(builder.CorpusBuilder):
    """Array recordings labelled with azimuth and class, from a folder with labels.csv."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = "give a folder with labels.csv as --manual_dir"
