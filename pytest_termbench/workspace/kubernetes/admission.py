"""Finding out, before any attempt, what the cluster lets us do."""

from collections.abc import Iterator
from dataclasses import replace

import yaml

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.kubernetes.api import Api, ApiError, Json
from pytest_termbench.workspace.kubernetes.images import NodeImage
from pytest_termbench.workspace.kubernetes.manifest import PodManifest, Privileges
from pytest_termbench.workspace.kubernetes.settings import ROLE, TEMPLATE_VARIABLE, Template
from pytest_termbench.workspace.spec import WorkspaceSpec

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_ONLY_SOMETIMES = "networkpolicies"


def check_permissions(api: Api) -> None:
    """Raise, naming each permission of the shipped Role that the user lacks."""
    with api.doing("ask what you may do"):
        missing = [f"{verb} {resource}" for group, resource, verb in _needed() if not _may(api, group, resource, verb)]
    if missing:
        message = (
            f"in the namespace {api.namespace} at {api.host} you may not: {', '.join(missing)}. "
            f"Have the Role in {ROLE} bound to you there"
        )
        raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)


def find_privileges(api: Api, template: Template, stand_in: NodeImage) -> Privileges:
    """Return the most that the namespace admits, by dry runs. Raise if it admits no pod of ours."""
    most, refusal = Privileges(), None
    for privileges in (most, replace(most, ptrace=False), replace(most, net_admin=False), Privileges(False, False)):
        manifest = PodManifest(template, stand_in, privileges, WorkspaceSpec())
        manifest.add_workspace(WorkspaceSpec(), stand_in)
        if not (refusal := _refusal(api, "pods", manifest.body(None))):
            return privileges
    sources = f"Check {TEMPLATE_VARIABLE}, and" if template != Template() else "Check"
    message = (
        f"the namespace {api.namespace} at {api.host} admits no workspace: {refusal}. "
        f"{sources} that the namespace exists and allows Pod Security `baseline` or `privileged`"
    )
    raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)


def check_lease(api: Api, lease: Json) -> None:
    if refusal := _refusal(api, "jobs", lease):
        message = f"the namespace {api.namespace} refuses the Job that removes a killed run's pods: {refusal}"
        raise AttemptError(Stop.WORKSPACE_FAILED, message, fatal=True)


def is_over_quota(error: ApiError) -> bool:
    """Say whether a quota is all that stands in the way. The API server has no code for it."""
    return error.status == 403 and any(words in str(error) for words in ("exceeded quota", "status unknown for quota"))


def _refusal(api: Api, kind: str, body: Json) -> ApiError | None:
    with api.doing(f"try out {kind}"):
        try:
            api.call("POST", api.path(kind), body, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            if error.status in (0, 401):
                raise
            # Quotas are looked at last.
            return None if is_over_quota(error) or error.reason == "Conflict" else error
    return None


def _needed() -> Iterator[tuple[str, str, str]]:
    for rule in yaml.safe_load(ROLE.read_bytes())["rules"]:
        for resource in rule["resources"]:
            if resource != _ONLY_SOMETIMES:
                yield from ((rule["apiGroups"][0], resource, verb) for verb in rule["verbs"])


def _may(api: Api, group: str, resource: str, verb: str) -> bool:
    kind, _, part = resource.partition("/")
    wanted = {"namespace": api.namespace, "group": group, "resource": kind, "subresource": part, "verb": verb}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}
    return bool(api.call("POST", _REVIEWS, review | {"spec": {"resourceAttributes": wanted}})["status"]["allowed"])
