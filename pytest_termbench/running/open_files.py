"""Room for the files that many attempts hold open. Most systems allow a process 1,024 until it asks for more."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_termbench.values.errors import InputError

_SPARE = 256
_LEAST_EACH = 6
"""A workspace's link and a model request."""
_MOST_EACH = 32
"""With a relay, and several connections through it."""


def check_room(jobs: int) -> None:
    """Raise `InputError` if this many jobs could not each have their files."""
    if sys.platform != "win32":
        import resource

        hard, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[1], _SPARE + _LEAST_EACH * jobs
        if hard != resource.RLIM_INFINITY and hard < needed:
            raise InputError(
                f"--bench-jobs: {jobs} jobs need {needed} open files, and this process may have {hard}; "
                "raise `ulimit -Hn`, or use fewer jobs in each of several processes with -n"
            )


@contextmanager
def room_for_jobs(jobs: int) -> Iterator[None]:
    """Raise this process's limit for the length of the block, if it is too low."""
    if sys.platform == "win32":
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _SPARE + _MOST_EACH * jobs
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
