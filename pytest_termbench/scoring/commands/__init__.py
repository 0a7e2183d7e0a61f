"""Shell scripts as the commands that they hold. Nothing is run."""
