"""The JSON records that describe a corpus, a run, a checkpoint or an export: their schemas and format versions."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from set_lm.errors import UserError

from .files import read_record, write_json

type NonEmpty[T] = Annotated[list[T], Field(min_length=1)]


class NewerFormat(UserError):
    """A later release wrote the record, so it must not be taken for a damaged one."""


class Schema(BaseModel):
    """The entries that a JSON object must have. It may have others."""

    model_config = ConfigDict(strict=True, defer_build=True)


class Record(Schema):
    """The schema of a whole file. Its contents are read and written as plain dicts, so no entry is ever lost."""

    FORMAT: ClassVar[int]  # the version that we write, and the newest that we read
    KIND: ClassVar[str]
    REMEDY: ClassVar[str] = "Restore it from a copy, or choose another --out."

    format_version: int

    @classmethod
    def read(cls, path: Path) -> dict[str, Any]:
        record = read_record(path)
        if isinstance(version := record.get("format_version"), int) and version > cls.FORMAT:
            raise NewerFormat(f"{path.parent} has {cls.KIND} format {version}; upgrade set-lm to read it.")
        try:
            cls.model_validate(record)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))} is {'missing' if first['type'] == 'missing' else 'invalid'}"
            raise UserError(f"{path} was not written by set-lm, or is damaged: {problem}. {cls.REMEDY}") from error
        return record

    @classmethod
    def write(cls, path: Path, contents: dict[str, Any]) -> None:
        write_json(path, {"format_version": cls.FORMAT, **contents})
