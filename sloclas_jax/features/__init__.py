"""Kernels that turn audio into one row of numbers for each 170 ms segment."""
