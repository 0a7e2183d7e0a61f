"""Compose projects, of which the workspace is one service.

Compose reads the task's file and gives its model (model.py). What that asks of the host is vetted (vetting.py), and a
model of our own is made from the rest (rewriting.py). Compose starts only that one (projects.py).
"""
