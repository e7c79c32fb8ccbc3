from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, cast

from gsharectl.api import Api, Row
from gsharectl.client import lookup
from gsharectl.client.lookup import R, Ref


def given(**fields: object) -> Row:
    return {name: value for name, value in fields.items() if value is not None}


def several(value: Ref | Sequence[Ref] | None) -> list[Any]:
    """One name where a list of them is expected is that name, and not its letters."""
    return [value] if isinstance(value, str | Mapping) else list(value or ())


class Subject(Generic[R]):
    """One kind of row, at `path` in the API. `R` is a TypedDict of the API's object."""

    path: ClassVar[str]
    prefix: ClassVar[str]  # Of its ids.
    noun: ClassVar[str]

    def __init__(self, api: Api) -> None:
        self._api = api

    def get(self, ref: Ref) -> R:
        """Read one afresh."""
        text = lookup.id_or_name(ref)
        if row_id := lookup.as_id(self.prefix, text):
            return cast(R, self._api.get(f"{self.path}/{row_id}"))
        return self._called(text)

    def id_of(self, ref: Ref) -> str:
        """Give its id. Only a name costs a request."""
        text = lookup.id_or_name(ref)
        return lookup.as_id(self.prefix, text) or str(self._called(text)["id"])

    def _called(self, name: str) -> R:
        return lookup.among(self.noun, name, self._rows())

    def _rows(self, **query: object) -> list[R]:
        return cast(list[R], list(self._api.rows(self.path, **query)))

    def _path_of(self, ref: Ref) -> str:
        return f"{self.path}/{self.id_of(ref)}"

    def _create(self, body: Row) -> R:
        return cast(R, self._api.post(self.path, body))

    def _act(self, ref: Ref, verb: str, body: Row | None = None) -> R:
        return cast(R, self._api.post(f"{self._path_of(ref)}/{verb}", body))

    def _remove(self, row: R) -> R:
        self._api.delete(f"{self.path}/{row['id']}")
        return row
