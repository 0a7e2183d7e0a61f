"""Telling a rigged verifier from honest work."""
