"""Terminal-Bench 1's layout: a `task.yaml`, with the image, `run-tests.sh` and the solution beside it."""
