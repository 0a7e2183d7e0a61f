"""One HTTP exchange through the openai client. Bodies are read raw, so that an odd one can still be understood."""

import ssl
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pytest_termbench.agents.model.address import Address
from pytest_termbench.agents.model.faults import Fault, classify
from pytest_termbench.values.stop import Stop

_CONNECT_SECONDS = 5.0
_LISTING_SECONDS = 3.0
_LARGEST_BODY = 32 * 1024 * 1024


class Client:
    def __init__(self, address: Address) -> None:
        import openai

        url = urlsplit(address.url)
        options: dict[str, Any] = {}
        if url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1"):
            # No proxy can reach our loopback, and loading certificates that will not be used takes time.
            options = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
        self._openai = openai.OpenAI(
            base_url=url._replace(query="").geturl(),
            default_query=dict(parse_qsl(url.query)),
            api_key=address.key or "unused",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(**options),
        )

    def complete(self, body: Mapping[str, Any], timeout: float) -> bytes | Fault:
        """The body of a response that holds no error. `timeout` is for the whole exchange."""
        import openai

        deadline = time.monotonic() + timeout
        try:
            # As a stream, since a server that trickles keep-alive spaces never trips the time-out of one read.
            stream = self._openai.post(
                "/chat/completions",
                body=body,
                cast_to=object,
                stream=True,
                stream_cls=openai.Stream[object],
                options={"timeout": openai.Timeout(timeout, connect=_CONNECT_SECONDS)},
            )
        except openai.APIStatusError as error:
            return _judge(error.response, error.response.content)
        except openai.APIConnectionError as error:
            return _broken(error.__cause__ or error)
        return _read(stream.response, deadline)

    def models(self) -> list[str]:
        """The names that the server lists, if it does."""
        import openai

        try:
            listing: Any = self._openai.get("/models", cast_to=object, options={"timeout": _LISTING_SECONDS})
            return sorted(str(entry["id"]) for entry in listing["data"])
        except (openai.OpenAIError, ValueError, TypeError, KeyError):
            return []

    def close(self) -> None:
        self._openai.close()


def _read(response: Any, deadline: float) -> bytes | Fault:
    data = bytearray()
    try:
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > _LARGEST_BODY:
                return Fault(Stop.SERVER_ERROR, f"the response is over {_LARGEST_BODY >> 20} MiB")
            if time.monotonic() > deadline:
                return _broken(TimeoutError())
    except Exception as error:  # The HTTP library under openai differs from release to release.
        return _broken(error)
    finally:
        response.close()
    return _judge(response, bytes(data))


def _judge(response: Any, data: bytes) -> bytes | Fault:
    return classify(response.status_code, data, response.headers) or data


def _broken(error: BaseException) -> Fault:
    kind = type(error).__name__
    if "Timeout" in kind and "Connect" not in kind:
        return Fault(Stop.REQUEST_TIMEOUT, "no reply came in time")
    return Fault(Stop.ENDPOINT_UNREACHABLE, str(error) or kind, passing=True)
