"""What passes between the host and `container`, beside the supervisor's own frames. The host uses this module too.

Input is a series of orders. Output is a line of JSON on the image, another on the start, and then the supervisor's.
"""

from __future__ import annotations

import struct

ORDER = struct.Struct(">cI")
"""Its kind and a number."""
PLAN, DATA = b"p", b"d"
"""That many bytes follow: what the container is to be, in JSON, or input for the supervisor."""
TAKEN = b"t"
"""The host has taken that many more bytes of the supervisor's output."""
SAMPLE = b"s"
"""Asks for a line on standard error: `SAMPLE_MARK`, the supervisor's state as in `ps`, and its major faults."""
SAMPLE_MARK = b"\0"
WINDOW = 512 * 1024
"""The most output that the host has not yet taken. A sandbox keeps it in a log, which drops the oldest when full."""
