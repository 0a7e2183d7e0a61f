import subprocess

import pytest


@pytest.mark.parametrize(
    ("tags", "status", "newest"),
    [
        ("v0.9.9 v0.10.0 v0.2.30", 0, "v0.10.0"),
        ("v3.1.4 v4.0.0-beta v12.0 release-v9.9.9", 0, "v3.1.4"),
        ("latest v1", 1, ""),
    ],
)
def test_newest(tags, status, newest):
    lines = "".join(f"{tag}\n" for tag in tags.split())
    done = subprocess.run(["bash", "/app/newest"], input=lines, capture_output=True, text=True, timeout=20)
    assert (done.returncode, done.stdout.strip()) == (status, newest)
