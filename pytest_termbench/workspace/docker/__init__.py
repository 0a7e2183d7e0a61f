"""The back end for Docker and Podman. `address` and `backend` import no client library until an engine is found."""
