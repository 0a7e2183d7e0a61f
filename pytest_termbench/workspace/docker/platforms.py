"""The system and processor that an image is for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_OTHER_NAMES = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386"}
_IMPLIED_VARIANTS = {"amd64": "v1", "arm64": "v8"}


class Platform(NamedTuple):
    system: str
    architecture: str
    variant: str = ""

    @classmethod
    def parse(cls, text: str) -> "Platform":
        system, architecture, variant, *_ = (*(text if "/" in text else f"linux/{text}").lower().split("/"), "")
        architecture = _OTHER_NAMES.get(architecture, architecture)
        return cls(system, architecture, "" if variant == _IMPLIED_VARIANTS.get(architecture) else variant)

    @classmethod
    def of(cls, image: Mapping[str, Any]) -> "Platform":
        """Read it from the engine's description of an image."""
        return cls.parse("/".join(image.get(name) or "" for name in ("Os", "Architecture", "Variant")))

    def suits(self, other: "Platform") -> bool:
        return self[:2] == other[:2] and (self.variant == other.variant or not (self.variant and other.variant))

    def __str__(self) -> str:
        return "/".join(filter(None, self))
