"""Pulling one image."""

import time

from docker.auth import encode_header, resolve_repository_name
from docker.errors import APIError
from docker.utils import parse_repository_tag
from docker.utils.json_stream import json_stream

from pytest_termbench.values.errors import AttemptError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.docker.engine import ENGINE_ERRORS, Engine, explanation, stream_error

SILENT_SECONDS = 600.0
"""A pull may take as long as it goes on reporting progress."""


def pull(engine: Engine, reference: str, platform: str | None = None) -> None:
    """Pull by a request of our own, as the library's `pull` waits for ever on a registry that has gone silent."""
    repository, tag = parse_repository_tag(reference)
    credentials = engine.settings.credentials
    login = credentials.resolve_authconfig(resolve_repository_name(repository)[0])
    heard = time.monotonic()
    failure = ""
    try:
        with engine.api.post(
            f"{engine.api.base_url}/v{engine.api.api_version}/images/create",
            params={"fromImage": repository, "tag": tag or "latest", "platform": platform},
            headers={"X-Registry-Auth": encode_header(login)} if login else {},
            stream=True,
            timeout=SILENT_SECONDS,
        ) as response:
            if not response.ok:
                raise APIError(response.reason, response, response.json().get("message"))
            for event in json_stream(response.iter_content(None)):
                heard, failure = time.monotonic(), stream_error(event) or failure
    except ENGINE_ERRORS as error:
        silent = time.monotonic() - heard >= SILENT_SECONDS
        engine.ensure_alive()
        failure = f"it made no progress for {SILENT_SECONDS:g} s" if silent else explanation(error)
    if failure:
        what = f"{reference} for {platform}" if platform else reference
        remedy = "Check its name and your `docker login`, or load it with `docker load`"
        message = "\n".join([f"cannot pull the image {what}: {failure}. {remedy}", *credentials.problems])
        raise AttemptError(Stop.IMAGE_FAILED, message)
