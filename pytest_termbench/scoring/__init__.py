"""Checks and the rubric: pure functions over values."""
