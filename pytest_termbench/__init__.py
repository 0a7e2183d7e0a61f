"""Terminal-agent benchmark scenarios as pytest tests."""
