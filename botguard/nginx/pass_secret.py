"""The secret that binds a pass to one client: this host's own, or one that several hosts share."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from botguard.model.errors import ConfigError
from botguard.nginx import files
from botguard.settings.file import read_text
from botguard.settings.nginx import Nginx

_SHORTEST = 16


def pass_secret(settings: Nginx) -> str:
    """The rules matter more than sharing, so a bad file leaves the host with its own."""
    with suppress(ConfigError):  # `secret_fault` reports it
        if settings.pass_secret_file:
            return _shared(settings.pass_secret_file)
    path = files.beside(settings.rules_file, "secret")
    if not (secret := files.content_of(path)):
        # A daemon that applies its own rules must be able to read one that root made.
        folder = path.parent.stat()
        owner = (folder.st_uid, folder.st_gid) if os.geteuid() == 0 else None
        files.write_atomically(path, secret := secrets.token_hex(16).encode(), 0o600, owner)
    return secret.decode("ascii", "replace")


def secret_fault(settings: Nginx) -> str:
    try:
        if settings.pass_secret_file:
            _shared(settings.pass_secret_file)
    except ConfigError as error:
        return (
            f"nginx.pass_secret_file: {str(error).rstrip('.')}. So a pass from this host is no "
            "good on the others."
        )
    return ""


def _shared(path: Path) -> str:
    if len(secret := read_text(path).strip()) < _SHORTEST:
        raise ConfigError(f"{path} holds fewer than {_SHORTEST} characters")
    return secret
