"""Reading audio, and bringing it to the rate and channels that a model expects."""
