"""A server on the host that passes a program's requests on to the model, so that the program holds no key."""
