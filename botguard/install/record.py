"""What setup did that cannot be seen from the files themselves, kept for uninstall."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from botguard.model.errors import BotguardError


class Record(BaseModel):
    version: Literal[1] = 1
    folders: list[Path] = []  # made for nginx's files
    edited: list[Path] = []  # given an include
    granted: list[Path] = []  # given an ACL entry
    own_log_offered: bool = False  # so a missing logs.own is the operator's choice

    @staticmethod
    def path_for(config_path: Path) -> Path:
        return config_path.with_name("installed.json")

    @classmethod
    def read(cls, config_path: Path) -> Self:
        path = cls.path_for(config_path)
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise BotguardError(
                f"{path} is damaged or from a newer botguard. Move it away."
            ) from None

    def plus(
        self,
        folders: Iterable[Path],
        edited: Iterable[Path],
        granted: Iterable[Path],
        offered: bool,
    ) -> bytes:
        merged = Record(
            folders=sorted({*self.folders, *folders}),
            edited=sorted({*self.edited, *edited}),
            granted=sorted({*self.granted, *granted}),
            own_log_offered=self.own_log_offered or offered,
        )
        return merged.model_dump_json(indent=2).encode() + b"\n"
