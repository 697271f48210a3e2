"""Making a corpus with one's own array: one playback file, played from many positions."""
