"""NVIDIA GPUs for a container."""

from docker.errors import APIError
from docker.types import DeviceRequest

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.engine import LABEL, Engine, explanation
from pytest_termbench.workspace.supervised import Image

# Under WSL 2, one device stands for all GPUs.
_HAS_DEVICES = "[ -e /dev/dxg ] || [ $(ls /dev | grep -c '^nvidia[0-9]') -ge {count} ]"


def request(count: int) -> DeviceRequest:
    return DeviceRequest(driver="nvidia", count=count, capabilities=[["gpu"]])


def require(engine: Engine, image: Image, count: int) -> None:
    """Raise `unsupported` unless a container that asks for GPUs has them. Some engines ignore the request."""
    with engine.doing("ask for GPUs", Stop.WORKSPACE_FAILED):
        container = engine.client.create(
            image.identity.removeprefix("sha256:"),
            ["sh", "-c", _HAS_DEVICES.format(count=count)],
            labels={LABEL: "helper"},
            network="none",
            device_requests=[request(count)],
        )
        try:
            engine.client.start(container)
            if container.wait()["StatusCode"] == 0:
                return
            cause = "it ignores the request"
        except APIError as error:
            cause = explanation(error)
        finally:
            engine.remove(str(container.id))
    wanted = f"{count} NVIDIA GPU{'s' * (count > 1)}"
    remedy = "Use an engine that has GPUs and the NVIDIA Container Toolkit"
    raise AttemptError(Stop.UNSUPPORTED, f"`gpus`: {engine.description} cannot give {wanted} ({cause}). {remedy}")
