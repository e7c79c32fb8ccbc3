"""The `resourceList` file, as AMD's Network Operator writes it.

A key that is not understood is an error: to skip a selector would hand out more devices than were meant.
"""

import difflib
import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from apps.runtimes import resource_names
from workers.device_plugin.sysfs import Nic, pci_address

MAX_BYTES = 1024 * 1024
MAX_RESOURCES = 64
DEFAULT_PREFIX = "amd.com"


class BadConfig(Exception):
    """Says where the file is wrong, and what belongs there."""


@dataclass(frozen=True)
class Selector:
    """A NIC has to be in each of the sets that is not empty."""

    vendors: frozenset[str] = frozenset()
    devices: frozenset[str] = frozenset()
    drivers: frozenset[str] = frozenset()
    addresses: frozenset[str] = frozenset()
    is_rdma: bool = False
    excludes_topology: bool = False

    def matches(self, nic: Nic) -> bool:
        facts = [
            (nic.vendor, self.vendors),
            (nic.device, self.devices),
            (nic.driver.lower(), self.drivers),
            (nic.address, self.addresses),
        ]
        return all(fact in wanted for fact, wanted in facts if wanted) and (nic.rdma is not None or not self.is_rdma)


@dataclass(frozen=True)
class Resource:
    name: str  # With its prefix, as in amd.com/nic.
    selectors: tuple[Selector, ...]  # Any one of them will do.
    asks_exporter: bool = False


def read(path: Path) -> list[Resource]:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise BadConfig(f"{path} cannot be read: {error.strerror}.") from error
    except BadConfig as error:
        raise BadConfig(f"{path}: {error}") from error


def parse(content: bytes) -> list[Resource]:
    try:
        entries = _File.model_validate(_decode(content)).resource_list
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{to_camel(part)}" for part in first["loc"])
        raise BadConfig(f"{place[1:] or 'The file'} {first['msg'].removeprefix('Value error, ')}") from None
    if len(entries) > MAX_RESOURCES:
        raise BadConfig(f"resourceList can have at most {MAX_RESOURCES} entries.")
    [(name, times)] = Counter(entry.name for entry in entries).most_common(1)
    if times > 1:
        raise BadConfig(f"resourceList has {name} more than once. Give one entry a list of selectors.")
    return [entry.resource() for entry in entries]


def _pci_id(text: str) -> str | None:
    match = re.fullmatch(r"(?:0x)?([0-9a-f]{4})", text.strip().lower())
    return match[1] if match else None


def _driver(text: str) -> str | None:
    match = re.fullmatch(r"[a-z0-9_-]+", text.strip().lower())
    return match[0] if match else None


def _must(be: str, *, one: type[BaseModel] | None = None) -> WrapValidator:
    """Word a mistake in the value itself. With `one`, one such object stands for a list of one."""

    def check(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
        if one and isinstance(value, dict):
            return [one.model_validate(value)]
        try:
            return handler(value)
        except ValidationError as error:
            if error.errors()[0]["loc"]:
                raise
            raise ValueError(
                f"is missing. It must be {be}." if value is None else f"must be {be}, not {_shown(value)}."
            ) from None

    return WrapValidator(check)


def _like(example: str, normalize: Callable[[str], str | None]) -> BeforeValidator:
    def check(value: object) -> str:
        if not (text := isinstance(value, str) and normalize(value)):
            raise ValueError(f'must look like "{example}", not {_shown(value)}.')
        return text

    return BeforeValidator(check)


_REQUIRED = Field(None, min_length=1, validate_default=True)
_OBJECTS = "an object, or a list of at least one"
_Flag = Annotated[StrictBool, _must("true or false, without quotes")]
_NAME = _must("a name in quotes")


class _Object(BaseModel, alias_generator=to_camel):
    @model_validator(mode="before")
    @classmethod
    def _respell(cls, value: object) -> object:
        """As for AMD's plugin, keys have no case and null is absent."""
        if not isinstance(value, dict):
            raise ValueError(f"must be an object in braces, not {_shown(value)}.")
        keys = {key.lower(): key for key in map(to_camel, cls.model_fields)}
        for key in value:
            if key.lower() not in keys:
                likely = difflib.get_close_matches(key[:50].lower(), keys, n=1, cutoff=0.8)
                advice = f"Is it {keys[likely[0]]}?" if likely else f"It can have: {', '.join(keys.values())}."
                raise ValueError(f"has the unknown key {_shown(key)}. {advice}")
        return {keys[key.lower()]: each for key, each in value.items() if each is not None}


class _Selector(_Object):
    vendors: Annotated[list[Annotated[str, _like("1dd8", _pci_id)]], _must('a list such as ["1dd8"]')] = []
    devices: Annotated[list[Annotated[str, _like("1002", _pci_id)]], _must('a list such as ["1002"]')] = []
    drivers: Annotated[list[Annotated[str, _like("ionic", _driver)]], _must('a list such as ["ionic"]')] = []
    pci_addresses: Annotated[
        list[Annotated[str, _like("0000:41:00.0", pci_address)]], _must('a list such as ["0000:41:00.0"]')
    ] = []
    is_rdma: _Flag = False
    exclude_topology: _Flag | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.vendors or self.devices or self.drivers or self.pci_addresses or self.is_rdma):
            raise ValueError("would take every NIC, even the node's own. Name vendors, devices or drivers.")
        return self

    def selector(self, excludes_topology: bool) -> Selector:
        return Selector(
            frozenset(self.vendors),
            frozenset(self.devices),
            frozenset(self.drivers),
            frozenset(self.pci_addresses),
            self.is_rdma,
            excludes_topology if self.exclude_topology is None else self.exclude_topology,
        )


class _Entry(_Object):
    resource_name: Annotated[str, _REQUIRED, _NAME]
    resource_prefix: Annotated[str, _NAME] = ""
    selectors: Annotated[list[_Selector], _REQUIRED, _must(_OBJECTS, one=_Selector)]
    exclude_topology: _Flag = False
    enable_exporter_health_check: _Flag = False
    device_type: Annotated[Literal["", "netDevice"], _must('"netDevice"')] = ""
    disable_device_config: _Flag = False  # Either value is met: this plugin configures no device.

    @property
    def name(self) -> str:
        return f"{self.resource_prefix or DEFAULT_PREFIX}/{self.resource_name}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not resource_names.is_extended(self.name):
            raise ValueError(f"is named {_shown(self.name)}, and Kubernetes wants a name like amd.com/nic.")
        if resource_names.is_for_cards(self.name):
            raise ValueError(f"is named {self.name}, which is for GPUs.")
        return self

    def resource(self) -> Resource:
        selectors = tuple(each.selector(self.exclude_topology) for each in self.selectors)
        return Resource(self.name, selectors, asks_exporter=self.enable_exporter_health_check)


class _File(_Object):
    resource_list: Annotated[list[_Entry], _REQUIRED, _must(_OBJECTS, one=_Entry)]


def _decode(content: bytes) -> object:
    if len(content) > MAX_BYTES:
        raise BadConfig("It is larger than 1 MiB.")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise BadConfig(
            f"It is not JSON, which has no comments or trailing commas. At {where}: {error.msg}."
        ) from error
    except UnicodeDecodeError as error:
        raise BadConfig("It is not text in UTF-8.") from error
    except (RecursionError, ValueError) as error:
        raise BadConfig("It is nested too deeply, or has a number that is too long.") from error


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    seen = set()
    for key, _ in pairs:
        if key.lower() in seen:
            raise BadConfig(f"One object has the key {_shown(key)} twice.")
        seen.add(key.lower())
    return dict(pairs)


def _shown(value: object) -> str:
    if value and isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value)
    return text if len(text) <= 80 else f"{text[:80]}…"
