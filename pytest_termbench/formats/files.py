"""Text files as people save them."""

import codecs
import stat
from pathlib import Path

from pytest_termbench.values.errors import InputError

MAX_BYTES = 1024 * 1024

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The file's text with plain newlines and no byte-order mark. Any fault is an `InputError`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError.at(path, None, None, "is not a regular file")
        with path.open("rb") as file:
            data = file.read(min(status.st_size, limit) + 1)
    except OSError as error:
        raise InputError.at(path, None, None, f"cannot be read: {error.strerror}") from error
    if len(data) > limit:
        raise InputError.at(path, None, None, f"is larger than the limit of {limit:,} bytes")
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = f"byte 0x{data[error.start]:02x} is not valid {error.encoding.upper()}; save the file as UTF-8"
        raise InputError.at(path, line, None, problem) from error


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. A legacy code page cannot be told from another, so it is not guessed."""
    return data.decode(_encoding(data)).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero half of its first character.
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
