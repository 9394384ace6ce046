"""The pages that a visitor is shown, from the owner's template or botguard's own."""

import re
from collections.abc import Mapping
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path
from typing import Literal, get_args

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from botguard.model.errors import BotguardError
from botguard.model.rules import PASS_URL, TURN_URL
from botguard.settings.nginx import Nginx

Page = Literal["gate", "queue", "paced", "resend", "throttled", "blocked"]
PAGES: tuple[Page, ...] = get_args(Page)
BUILT_IN = Path(__file__).with_name("page.html")
MAX_PAGE_BYTES = 16_000  # a flood is sent it with every request
_MAX_TEMPLATE_BYTES = 100_000

# These stand for what only nginx knows. No template may hold such a character of its own.
REFERENCE, URL = "\x01", "\x02"
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f]")
_ACTIONS = {"gate": f"{PASS_URL}?{URL}", "queue": f"{TURN_URL}?{URL}"}


def owners_pages(settings: Nginx) -> dict[Page, str]:
    """As ASCII. BotguardError says what is wrong with the template."""
    path = settings.page_template or BUILT_IN
    try:
        return _pages(_read(path), settings.challenge_contact or "")
    except TemplateSyntaxError as error:
        fault = f"line {error.lineno}: {error.message}"
    except UnicodeError:
        fault = "save it as UTF-8"
    except OSError as error:
        fault = str(error.strerror)
    except Exception as error:  # a template's expression can fail in any way
        fault = str(error)
    raise BotguardError(f"The page template {path} cannot be used: {fault.rstrip('.')}.")


def usable_pages(settings: Nginx) -> dict[Page, str]:
    """The rules matter more than the template, whose fault is reported by `template_fault`."""
    with suppress(BotguardError):
        return owners_pages(settings)
    return owners_pages(settings.model_copy(update={"page_template": None}))


def template_fault(settings: Nginx) -> str:
    try:
        owners_pages(settings)
    except BotguardError as error:
        return f"{error} So visitors get botguard's own pages."
    return ""


def _read(path: Path) -> str:
    if path.stat().st_size > _MAX_TEMPLATE_BYTES or not path.is_file():
        raise ValueError(f"it must be a file of at most {_MAX_TEMPLATE_BYTES:,} bytes")
    text = path.read_text("utf-8-sig")
    if _CONTROL.search(text):
        raise ValueError("it holds a control character. Save it as plain text, in UTF-8")
    return text


def _pages(text: str, contact: str) -> dict[Page, str]:
    template = SandboxedEnvironment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True
    ).from_string(text)
    known = {"reference": REFERENCE, "url": URL, "contact": _CONTROL.sub(" ", contact)}
    pages = {}
    for page in PAGES:
        html = template.render(known, page=page, action=_ACTIONS.get(page, "")).strip()
        pages[page] = html.encode("ascii", "xmlcharrefreplace").decode()
        _check(page, pages[page])
    return pages


def _check(page: Page, html: str) -> None:
    if len(html) > MAX_PAGE_BYTES:
        raise ValueError(f'"{page}" is {len(html):,} bytes, and the most is {MAX_PAGE_BYTES:,}')
    found = _Contents()
    found.feed(f"{html}<end>")
    if "end" not in found.tags:  # botguard's script would be inside it
        raise ValueError(f'"{page}" has a tag or a comment that is never closed')
    if REFERENCE not in found.text:
        raise ValueError(f'"{page}" must show {{{{ reference }}}}')
    if page in _ACTIONS and ("post", _ACTIONS[page]) not in found.forms_with_buttons:
        form = '<form method="post" action="{{ action }}">'
        raise ValueError(f'"{page}" must have a {form} with a <button> in it')


class _Contents(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self.tags: set[str] = set()
        self.forms_with_buttons: set[tuple[str, str | None]] = set()
        self._form: Mapping[str, str | None] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        if tag == "form":
            self._form = dict(attrs)
        elif tag == "button" or ("type", "submit") in attrs:
            method = self._form.get("method") or ""
            self.forms_with_buttons.add((method.lower(), self._form.get("action")))

    def handle_endtag(self, tag: str) -> None:
        if tag == "form":
            self._form = {}

    def handle_data(self, data: str) -> None:
        self.text += data
