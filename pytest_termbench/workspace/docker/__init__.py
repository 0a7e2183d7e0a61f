"""The back end for Docker and Podman.

testcontainers creates, labels and starts containers, runs the one that fills the supervisor's volume, and starts Ryuk
if that is asked for. Its settings for the engine (`tc.host`) and for a mirror of Docker Hub hold. This is the whole
list of what is done by hand, and why:

- Connecting, and finding logins (client.py). Its client fails at its start unless the first login of
  `DOCKER_AUTH_CONFIG` works, and docker-py fails every pull and build if a credential helper is missing.
- Starting a workspace without `DockerContainer`. Its `start()` leaves no moment to attach before the container runs,
  and attaching first is what ends the container when we die. It also starts Ryuk, which needs a registry, unless a
  global setting is changed that would affect the user's own containers too.
- Commands and files, which go over the attached stream. `exec` costs calls to the engine for each command and has no
  time limit, and the archive calls do not reach into a tmpfs or a read-only root.
- Builds, without `DockerImage`. It has no BuildKit and no time limit, and keeps the whole log in memory.
- Pulls, since `create()` ignores an error that the engine reports in the middle of one, and has no time limit.
- Removal, since `stop()` fails on a container that the engine is already removing.
- For Compose, a subclass of `DockerCompose`, which would pass on our whole environment and wait without end. A
  project's networks, the waiting and the removal use the engine's API, as they must hold after we are killed too.
- Seeing that an engine accepts connections (address.py), so that a machine with none never imports the client.
- ssh:// (ssh.py), since the client needs paramiko for it even when told to use the ssh command.
- Asking how a container ended (losses.py), which testcontainers has no call for.
"""
