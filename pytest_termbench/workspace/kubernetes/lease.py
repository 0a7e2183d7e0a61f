"""What removes a run's pods if the run is killed.

They belong to a Job that starts no pod of its own. The run keeps moving the Job's deadline on. If it stops doing so,
the Job fails and is deleted, and the cluster's garbage collector takes all that belonged to it, waiting or running.
"""

import contextlib
import threading
import time
import uuid

from pytest_termbench.workspace.kubernetes.api import Api, ApiError, Json
from pytest_termbench.workspace.kubernetes.closing import Closing
from pytest_termbench.workspace.kubernetes.manifest import LABEL

SECONDS = 120
_RENEWALS = 8
"""In that time."""


class Lease:
    def __init__(self, api: Api, closing: Closing, labels: Json) -> None:
        self._api, self._closing, self._labels = api, closing, labels
        self._lock = threading.Lock()
        self._owner: Json | None = None

    def owner(self) -> Json:
        """Return the owner reference for an object of this run. A lease that ran out, as in a sleep, is made anew."""
        with self._lock:
            self._closing.check()
            if not self._owner:
                made = self._api.insist(self._closing.sleep, "POST", self._api.path("jobs"), self.manifest())
                self._owner = {"apiVersion": "batch/v1", "kind": "Job"} | {
                    key: made["metadata"][key] for key in ("name", "uid")
                }
                threading.Thread(target=self._renew, args=(self._owner,), name="termbench-lease", daemon=True).start()
            return self._owner

    def manifest(self) -> Json:
        never = {"name": "never-started", "image": "never-pulled.invalid/lease:1", "imagePullPolicy": "Never"}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": f"termbench-run-{uuid.uuid4().hex[:12]}", "labels": {**self._labels, LABEL: "lease"}},
            "spec": {
                "parallelism": 0,
                "completions": 1,
                "activeDeadlineSeconds": SECONDS,
                "ttlSecondsAfterFinished": 0,
                "template": {"spec": {"restartPolicy": "Never", "containers": [never]}},
            },
        }

    def end(self) -> None:
        with self._lock:
            owner, self._owner = self._owner, None
        if owner:
            with contextlib.suppress(ApiError):  # It then runs out.
                self._api.call("DELETE", self._api.path("jobs", owner["name"]), {"propagationPolicy": "Background"})

    def _renew(self, owner: Json) -> None:
        began = time.time(), time.monotonic()
        while self._owner is owner:
            time.sleep(SECONDS / _RENEWALS)
            # One clock stops while the machine sleeps, and the other can be set back.
            age = max(time.time() - began[0], time.monotonic() - began[1])
            later = {"spec": {"activeDeadlineSeconds": int(age) + SECONDS}}
            try:
                job = self._api.call("PATCH", self._api.path("jobs", owner["name"]), later)
                over = any(each["type"].startswith("Fail") for each in job["status"].get("conditions", ()))
            except ApiError as error:
                over = error.status == 404
            with self._lock:
                if over and self._owner is owner:
                    self._owner = None
