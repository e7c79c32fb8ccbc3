"""The types of a spec's fields. Each mistake is named by its path, and no message quotes a value: it may be secret."""

import re
from typing import Annotated, Any, NoReturn, Self

import pydantic
from django.core.exceptions import ValidationError
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, StrictStr, WrapValidator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError
from rapidfuzz import process, utils

_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


def refuse(path: str, reason: str) -> NoReturn:
    raise ValidationError(f"{path}: {reason}") from None


def saying(reason: str, *, of_parts: bool = False) -> WrapValidator:
    """Word the mistakes that the checks before this one find."""

    def check(value: object, handler: pydantic.ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except pydantic.ValidationError as error:
            if not of_parts and any(each["loc"] or each["type"] == "value_error" for each in error.errors()):
                raise
            raise ValueError(reason) from None

    return WrapValidator(check)


def text(most: int) -> AfterValidator:
    def check(value: str) -> str:
        if len(value) > most or re.search(r"[\x00\ud800-\udfff]", value):  # No database stores these.
            raise ValueError(f"Give at most {most} characters of valid text.")
        return value

    return AfterValidator(check)


def _number(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) else value


# YAML is read as text, so numbers and flags may come as text too.
Text = Annotated[StrictStr, saying("Give text. In YAML, put it in quotes.")]
Short = Annotated[Text, text(253)]
Number = Annotated[StrictInt, Field(ge=1), BeforeValidator(_number)]
Flag = Annotated[
    StrictBool,
    BeforeValidator(lambda value: _FLAGS.get(value.lower()) if isinstance(value, str) else value),
    saying("Give true or false."),
]


class Block(pydantic.BaseModel, alias_generator=to_camel):
    """One mapping. A null counts as absent."""

    @classmethod
    def read(cls, document: object, path: str) -> Self:
        try:
            return cls.model_validate(document)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
        path += "".join(f"[{part}]" if isinstance(part, int) else f".{to_camel(part)}" for part in first["loc"])
        refuse(path + first.get("ctx", {}).get("field", ""), first["msg"].removeprefix("Value error, "))

    def given(self) -> dict[str, Any]:
        """The fields that were given, in their proper types, with secrets hidden."""
        return self.model_dump(by_alias=True, exclude_unset=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_other_fields(cls, document: object) -> object:
        """First of all, since a misspelt field explains more than the missing one would."""
        if not isinstance(document, dict):
            raise ValueError("Give a mapping of fields.")
        known = [to_camel(name) for name in cls.model_fields]
        for name in (given := {name: value for name, value in document.items() if value is not None}):
            if name not in known:
                written = ascii(str(name)[:50])[1:-1]
                nearest = process.extractOne(written, known, processor=utils.default_process, score_cutoff=75)
                context = {"field": f".{written}", "hint": f" Did you mean {nearest[0]}?" if nearest else ""}
                raise PydanticCustomError("unknown", "There is no such field.{hint}", context)
        return given
