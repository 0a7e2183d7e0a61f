"""Terminal-Bench task folders."""
