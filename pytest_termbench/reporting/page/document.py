"""What every page shares: its template's surroundings, and the ways in which outside text may enter it."""

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from pydantic_core import to_json

from pytest_termbench.reporting import costs, wording
from pytest_termbench.support.text import count, visible

COLOURS = 8
"""How many colours the style sheet has for variants."""


def render_document(name: str, **values: Any) -> Iterator[str]:
    """Stream the template `name` with its own style and script, which is the only one that the page may run."""
    from jinja2 import Environment, FunctionLoader, StrictUndefined
    from markupsafe import Markup

    from pytest_termbench.reporting.page.compiled import CompiledTemplates

    def spelled_out(value: object) -> object:
        return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    environment = Environment(
        loader=FunctionLoader(_asset),
        bytecode_cache=CompiledTemplates(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=spelled_out,
    )
    environment.globals |= {"wording": wording, "count": count, "dollars": costs.dollars, "fragment": fragment}
    environment.tests["web_address"] = is_web_address
    script = _asset("page.js") + _asset(f"{name}.js")
    return environment.get_template(f"{name}.html.jinja").generate(
        **values,
        style=Markup(_asset("page.css") + _asset(f"{name}.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def embedded_json(data: Any) -> str:
    """Write JSON with no `<`, so that nothing can end the script element that holds it."""
    return to_json(data).decode().replace("<", "\\u003c")


def fragment(prefix: str = "", **view: object) -> str:
    """Return the end of the address that shows this view of a page. Values are spelled as the page spells them."""
    return "#" + urlencode({prefix + key: visible(str(value)) for key, value in view.items() if value})


def is_web_address(text: str | None) -> bool:
    """Return True if the text may become a link: it is an http(s) address with no login."""
    return bool(text and re.fullmatch(r"(?i)https?://[^\s/\\@?#]+([/?#]\S*)?", text) and text.isprintable())


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
