"""Agents that are programs inside the workspace. We install, configure, run and collect; they do the work."""
