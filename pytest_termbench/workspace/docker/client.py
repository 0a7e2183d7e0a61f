"""The user's settings for Docker's client, read as the `docker` command reads them."""

import base64
import contextlib
import functools
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docker.auth import INDEX_NAME, INDEX_URL, AuthConfig, resolve_index_name
from docker.credentials import Store, StoreError
from docker.errors import DockerException

from pytest_termbench.workspace.docker.address import EngineAddress, config_folder

AUTH_VARIABLE = "DOCKER_AUTH_CONFIG"
_PROXIES = ("http", "https", "ftp", "no", "all")
_FOR_KEYRINGS = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "GNUPGHOME", "PASSWORD_STORE_DIR")


class ClientSettings:
    def __init__(self, address: EngineAddress) -> None:
        self._address = address
        self._folder = config_folder()
        self._config: dict[str, Any] = {}
        problems = []
        try:
            self._config = dict(json.loads((self._folder / "config.json").read_bytes().strip() or b"{}"))
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError) as error:
            problems.append(f"{self._folder / 'config.json'} was ignored: {error}")
        try:
            self._given = _given_logins()
        except (ValueError, TypeError, KeyError, AttributeError):
            self._given = {}
            problems.append(f'{AUTH_VARIABLE} was ignored: it is not {{"auths": {{REGISTRY: {{"auth": BASE64}}}}}}')
        self.credentials = Credentials(self._config, self._given, problems)
        self.platform = os.environ.get("DOCKER_DEFAULT_PLATFORM") or None
        names = ["PATH", "HOME"]
        if address.host.startswith("ssh://"):
            names.append("SSH_AUTH_SOCK")
        if self._config.get("credsStore") or self._config.get("credHelpers"):
            names += _FOR_KEYRINGS
        self._inherited = {name: os.environ[name] for name in names if name in os.environ}

    @property
    def proxy_variables(self) -> dict[str, str]:
        known = self._config.get("proxies") or {}
        chosen = known.get(self._address.host, known.get("default")) or {}
        # Go reads the keys of a structure in any case.
        values = {name.lower(): value for name, value in chosen.items()}
        return {
            name: str(value)
            for kind in _PROXIES
            if (value := values.get(f"{kind}proxy"))
            for name in (f"{kind.upper()}_PROXY", f"{kind}_proxy")
        }

    @property
    def environment(self) -> dict[str, str]:
        return self._inherited | self._address.variables | {"DOCKER_CONFIG": str(self._folder_with_logins)}

    @functools.cached_property
    def _folder_with_logins(self) -> Path:
        """Return the settings' folder, or a private copy that also has the logins of DOCKER_AUTH_CONFIG.

        Clients before 28.3 do not read that variable, and a Compose file could.
        """
        if not self._given:
            return self._folder
        folder = Path(tempfile.mkdtemp(prefix="termbench-docker-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for entry in self._folder.glob("*"):
            if entry.name != "config.json":
                (folder / entry.name).symlink_to(entry)
        config = self._config | {
            "auths": (self._config.get("auths") or {}) | self._given,
            # An empty name has the file read for that registry, whatever the store is.
            "credHelpers": (self._config.get("credHelpers") or {}) | dict.fromkeys(self._given, ""),
        }
        (folder / "config.json").write_text(json.dumps(config))
        return folder


class Credentials(AuthConfig):
    """The library's lookup of logins, with DOCKER_AUTH_CONFIG first, and going on without a helper that fails."""

    def __init__(self, config: dict[str, Any], given: dict[str, dict[str, str]], problems: list[str]) -> None:
        helpers = {name: config[name] for name in ("credsStore", "credHelpers") if config.get(name)}
        super().__init__({"auths": _logins(config.get("auths") or {}), **helpers})
        self._given = AuthConfig({"auths": _logins(given)})
        self.problems = problems
        """What kept a login from being read. It matters only once a registry has refused."""

    @property
    def is_empty(self) -> bool:
        return False  # Or the library would put its own in our place.

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        if given := self._given.resolve_authconfig(registry):
            return given
        if (helper := self.get_credential_store(registry)) and self._is_installed(helper):
            with self._tolerating(helper):
                return super().resolve_authconfig(registry)
        return AuthConfig({"auths": self.auths}).resolve_authconfig(registry)

    def get_all_credentials(self) -> dict[str, Any]:
        names = {*self.auths, *self._given.auths, *self.cred_helpers}
        if self.creds_store and self._is_installed(self.creds_store):
            with self._tolerating(self.creds_store):
                names |= set(Store(self.creds_store).list())  # type: ignore[no-untyped-call]
        return {name: login for name in set(map(_login_key, names)) if (login := self.resolve_authconfig(name))}

    def _is_installed(self, helper: str) -> bool:
        """Look for a helper before the library does, which would warn of a missing one."""
        if not (found := bool(shutil.which(f"docker-credential-{helper}"))):
            self._note(helper, "is not on PATH")
        return found

    @contextlib.contextmanager
    def _tolerating(self, helper: str) -> Iterator[None]:
        try:
            yield
        except (DockerException, StoreError, ValueError, KeyError):
            self._note(helper, "failed")

    def _note(self, helper: str, state: str) -> None:
        if (problem := f"docker-credential-{helper}, which config.json names, {state}") not in self.problems:
            self.problems.append(problem)


def _given_logins() -> dict[str, dict[str, str]]:
    given = {}
    for registry, entry in (json.loads(os.environ.get(AUTH_VARIABLE, "").strip() or "{}").get("auths") or {}).items():
        pair = (
            base64.b64decode(entry["auth"]) if "auth" in entry else f"{entry['username']}:{entry['password']}".encode()
        )
        if ":" not in pair.decode():
            raise ValueError(registry)
        given[_login_key(registry)] = {"auth": base64.b64encode(pair).decode()}
    return given


def _logins(entries: dict[str, dict[str, str]]) -> dict[str, Any]:
    logins: dict[str, Any] = {}
    for registry, entry in entries.items():
        stated = {name: value for name, value in entry.items() if value}
        logins[registry] = AuthConfig.parse_auth({registry: stated})[registry] or stated
    return logins


def _login_key(registry: str) -> str:
    name: str = resolve_index_name(registry)
    return INDEX_URL if name == INDEX_NAME else name
