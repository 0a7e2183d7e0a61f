"""Kinds of task. Each owns how its tasks are found, run and graded."""
