"""The kinds of value that settings take, and the base of every section."""

import os
import re
import warnings
from collections.abc import Callable
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from botguard.model.addresses import LOOPBACK, NetworkSet
from botguard.model.errors import ConfigError
from botguard.model.text import parse_duration
from botguard.settings.file import read_text

_LONGEST_PATH, _LONGEST_NAME = 4000, 230  # bytes: Linux's limits, less room for a draft's suffix


def setting(default: Any, description: str, example: Any = None, **limits: Any) -> Any:
    """A field, with what the example file says about it."""
    examples = None if example is None else [example]
    return Field(default, description=description, examples=examples, **limits)


def _network(text: str) -> str:
    try:
        return str(ip_network(text.strip(), strict=False))
    except ValueError:
        raise ValueError(
            'expected an address or a network, such as "203.0.113.7" or "2001:db8::/48"'
        ) from None


def checked_url(text: str) -> str:
    try:
        url = urlsplit(text.strip())
        host = (url.hostname or "").encode("idna").decode() if url.port != 0 else ""
    except ValueError:  # its words may quote a secret
        raise ValueError("the URL's host or port is not valid") from None
    on_loopback = host == "localhost" or host in NetworkSet(LOOPBACK)
    if not host or not (url.scheme == "https" or (url.scheme == "http" and on_loopback)):
        raise ValueError("expected an https:// URL, or http:// on loopback")
    return text.strip()


def checked_regex(text: str) -> str:
    try:
        # Python warns of [[:alpha:]] and the like, which it does not read as nginx does.
        with warnings.catch_warnings(action="error"):
            re.compile(text)
            re.compile(f"(?:{text})")  # a flag such as (?i) would spread to the others
    except (re.error, OverflowError, RecursionError, Warning) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


Network = Annotated[str, AfterValidator(_network)]
Url = Annotated[str, AfterValidator(checked_url)]
SecretUrl = Annotated[
    SecretStr, AfterValidator(lambda secret: SecretStr(checked_url(secret.get_secret_value())))
]
Regex = Annotated[str, AfterValidator(checked_regex)]
Seconds = Annotated[float, BeforeValidator(lambda value: parse_duration(str(value)))]
OneOrMany = BeforeValidator(_one_or_many)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _fits(cls, given: object, convert: Callable[[object], object], info: ValidationInfo) -> Any:
        """pydantic would take true for 1, and any text for a path."""
        value = convert(given)
        if given is True and value is not True:
            raise ValueError("expected a number")
        if isinstance(value, Path):
            if given == "" or not (value.name or info.field_name == "state_dir"):
                raise ValueError("expected a path that ends in a name")
            if (
                len(bytes(value)) > _LONGEST_PATH
                or max(map(len, bytes(value).split(b"/"))) > _LONGEST_NAME
            ):
                raise ValueError("the path is too long")
        return value


class SectionWithSecrets(Section):
    """Each name in `secrets` is a field with a `_file` twin. A section needs all or none."""

    secrets: ClassVar[tuple[str, ...]]

    @model_validator(mode="after")
    def _each_given_once(self) -> Self:
        for name in self.secrets:
            given = [key for key in (name, f"{name}_file") if getattr(self, key) is not None]
            if len(given) == 2:
                raise ValueError(f"give {name} or {name}_file, not both")
            if self.configured and not given:
                raise ValueError(f"{name} or {name}_file is needed too")
        return self

    @property
    def configured(self) -> bool:
        return any(getattr(self, name) or getattr(self, f"{name}_file") for name in self.secrets)

    def reveal(self, name: str) -> str:
        """The secret itself. Files are read only here, so other commands need no access."""
        path: Path | None = getattr(self, f"{name}_file")
        if path is None:
            secret: SecretStr = getattr(self, name)
            return secret.get_secret_value().strip()
        # systemd hands the service a copy of a root-only file, under the file's own name.
        credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        if credentials and (copy := Path(credentials, path.name)).exists():
            path = copy
        try:
            text = read_text(path).strip()
            if not text:
                raise ValueError("the file is empty")
            return checked_url(text) if name.endswith("url") else text
        except ConfigError as error:
            raise ConfigError(f"{name}_file: {error}") from None
        except ValueError as error:
            raise ConfigError(f"{name}_file: {path}: {error}") from None
