"""Following a direction through time, and cutting it into events."""
