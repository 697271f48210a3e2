"""Labelled clips: their layouts on disk, their splits, and their simulation."""
