"""Reading an image's configuration from its registry. Only that says which entry point a build inherits."""

import re
from typing import Any

import httpx2
from docker.auth import INDEX_NAME, load_config, resolve_repository_name
from docker.errors import DockerException
from docker.utils import parse_repository_tag

_HUB = "registry-1.docker.io"
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)(:\d+)?")
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_SECONDS = 15.0
_BROKEN_OFF = (httpx2.ReadTimeout, httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)


class UnreadableError(Exception):
    def __init__(self, cause: str, *, may_pass: bool = False) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


def read_configuration(reference: str, architecture: str) -> dict[str, Any]:
    """Return the `config` of an image, using Docker's stored login for its registry if there is one."""
    try:
        name, tag = parse_repository_tag(reference)
        registry, path = resolve_repository_name(parse_repository_tag(name)[0])  # It may have a tag and a digest.
        if registry == INDEX_NAME and "/" not in path:
            path = f"library/{path}"
        is_local = bool(_LOOPBACK.fullmatch(registry))
        url = f"{'http' if is_local else 'https'}://{_HUB if registry == INDEX_NAME else registry}/v2/{path}/"
        headers = {"accept": ", ".join(_MANIFESTS)}
        with httpx2.Client(
            base_url=url, headers=headers, timeout=_SECONDS, follow_redirects=True, trust_env=not is_local
        ) as client:
            manifest = _get(client, f"manifests/{tag or 'latest'}", registry)
            if "manifests" in manifest:
                digests = {
                    each.get("platform", {}).get("architecture"): each["digest"] for each in manifest["manifests"]
                }
                manifest = _get(client, f"manifests/{digests[architecture]}", registry)
            return dict(_get(client, f"blobs/{manifest['config']['digest']}", registry).get("config") or {})
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        raise UnreadableError(
            f"its registry answered {status}", may_pass=status in (408, 429) or status >= 500
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, DockerException, OSError, ValueError) as error:
        raise UnreadableError(str(error) or type(error).__name__, may_pass=isinstance(error, _BROKEN_OFF)) from None
    except (LookupError, TypeError, AttributeError):
        raise UnreadableError(f"its registry has no usable manifest for {architecture}") from None


def _get(client: httpx2.Client, path: str, registry: str) -> Any:
    response = client.get(path)
    if response.status_code == httpx2.codes.UNAUTHORIZED:
        stored = {name.lower(): value for name, value in (load_config().resolve_authconfig(registry) or {}).items()}
        login = httpx2.BasicAuth(stored["username"], stored["password"]) if stored.get("password") else None
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', asked := response.headers.get("www-authenticate", "")))
        if asked.lower().startswith("bearer"):
            granted = client.get(challenge.pop("realm"), params=challenge, auth=login).raise_for_status().json()
            client.headers["authorization"] = f"Bearer {granted.get('token') or granted['access_token']}"
        else:
            client.auth = login or httpx2.Auth()
        response = client.get(path)
    return response.raise_for_status().json()
