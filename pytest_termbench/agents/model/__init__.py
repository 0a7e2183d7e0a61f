"""The `model` agent: a loop on the host that talks to an OpenAI-compatible endpoint."""
