"""The frames of the channel: a header, a message and a body of bytes. The host uses this module too.

Messages to the supervisor are marshalled. Those from it are JSON, because the host does not trust them.
"""

from __future__ import annotations

import struct

HEADER = struct.Struct(">III")
"""The number of the request or connection, then the lengths of the message and of the body."""
PIECE = 1024 * 1024
"""Senders cut what is longer into pieces of this size."""
MAX_FRAME = 8 * PIECE
EVENTS = 0
"""The number under which the supervisor answers pings and speaks of tunnel connections."""
PING_INTERVAL = 0.25
"""How often the host pings while a request is unanswered. Most are answered before the first ping."""
LATE = 1.0
"""After this long with no ping, or no answer to one, each side takes the other to be held up."""

TOOLS = "/.termbench/tools"
"""Where a workspace has `service`, `systemctl` and `journalctl`."""

MAX_ENTRIES = 50_000
MAX_NAME_BYTES = 8 * PIECE
MAX_CONTENT_BYTES = 64 * PIECE
MAX_CONNECTIONS = 128
MAX_FILES = 150_000
"""In each writable folder of a read-only root."""

GATEWAY_ADDRESSES = "198.18.0.0/15"
"""These have a meaning only between a workspace and its gateway. The internet never uses them."""
NAME_SERVER = "198.18.0.2"
MADE_UP_ADDRESSES = "198.19.0.0/16"
"""From which each name gets an address that stands for it."""
MAX_OUTSIDE_CONNECTIONS = 256
MAX_QUESTIONS = 64
"""Lookups under way at once."""


def frame(number: int, message: bytes, body: bytes = b"") -> bytes:
    return HEADER.pack(number, len(message), len(body)) + message + body
