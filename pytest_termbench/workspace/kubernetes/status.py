"""Reading a pod's status."""

from pytest_termbench.workspace.kubernetes.api import Json


def condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def containers(pod: Json) -> dict[str, Json]:
    """Return the status of each container by name, init containers first."""
    kinds = ("initContainerStatuses", "containerStatuses")
    return {each["name"]: each for kind in kinds for each in pod["status"].get(kind, ())}


def state(pod: Json, container: str, kind: str) -> Json | None:
    """Return a container's state if it is of this kind: `waiting`, `running` or `terminated`."""
    found: Json | None = containers(pod).get(container, {}).get("state", {}).get(kind)
    return found


def words(part: Json) -> str:
    """Return the reason and the message of a status, a state, a condition or an event."""
    return ": ".join(str(part[key]).strip() for key in ("reason", "message") if part.get(key))


def disruption(pod: Json) -> str | None:
    """Return what the cluster has done to a pod, or what has become of its node."""
    name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
    if pod["status"].get("reason"):
        return f"the cluster ended its pod {name} ({words(pod['status'])})"
    if (target := condition(pod, "DisruptionTarget")).get("status") == "True":
        return f"its pod {name} was evicted ({words(target)})"
    if pod["metadata"].get("deletionTimestamp"):
        return f"its pod {name} was deleted"
    # Only the controller that watches nodes makes these two differ.
    ready = [condition(pod, kind).get("status") for kind in ("ContainersReady", "Ready")]
    if ready == ["True", "False"] and not pod["spec"].get("readinessGates"):
        return f"its node {node} has stopped reporting to the cluster"
    return None
