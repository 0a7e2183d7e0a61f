"""The host's door to the model, for programs that must not hold the provider's key."""
