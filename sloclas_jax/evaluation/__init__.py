"""Predictions against labels, and the report."""
