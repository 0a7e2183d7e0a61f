"""Doing to a workspace what its host can do."""

import contextlib
import os
import signal

import psutil
import pytest
from docker.errors import APIError


def name_of(workspace):
    """Return a workspace's container id, or the pid of its bubblewrap."""
    channel = workspace._client._channel
    return channel.container if hasattr(channel, "container") else channel._process.pid


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class FromHost:
    """One sandbox or container, which may have gone already. `docker` is a back end with a sound link to the engine."""

    def __init__(self, name, docker=None):
        self.name, self.api = name, docker and docker.containers.engine.api
        if docker and os.getuid() != 0:
            pytest.skip("signalling a container's processes takes root")
        self._top = None
        with contextlib.suppress(psutil.NoSuchProcess, APIError):
            if pid := self.api.inspect_container(name)["State"]["Pid"] if docker else name:
                self._top = psutil.Process(pid)

    def processes(self):
        """Return its live processes, parents first."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._top and self._top.status() != psutil.STATUS_ZOMBIE:
                return [self._top, *self._top.children(recursive=True)]
        return []

    def supervisor(self):
        return self.processes()[0 if self.api else 1]

    def find(self, name):
        """Return the processes whose first argument is `name`."""
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [process] * (process.cmdline()[:1] == [name])
        return found

    def signal_all(self, number):
        """Signal children before parents, so that the supervisor sees its commands end first."""
        send(reversed(self.processes()), number)

    def kill(self):
        if self.api:
            self._ask("kill")
        else:
            self.signal_all(signal.SIGKILL)

    def pause(self):
        if self.api:
            self._ask("pause")
        else:
            send(self.processes(), signal.SIGSTOP)

    def resume(self):
        if self.api:
            self._ask("unpause")
        else:
            send(self.processes(), signal.SIGCONT)

    def _ask(self, action):
        with contextlib.suppress(APIError):
            getattr(self.api, action)(self.name)
