"""From long recordings to tables of events."""
