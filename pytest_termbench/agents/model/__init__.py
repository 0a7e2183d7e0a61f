"""The `model` agent: a loop on the host that talks to a model through any API of `providers`."""
