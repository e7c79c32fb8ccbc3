"""The `resourceList` file, as AMD's Network Operator writes it.

A key that is not understood is an error: to skip a selector would hand out more devices than were meant.
"""

import difflib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from apps.runtimes import resource_names
from workers.device_plugin.sysfs import Nic, pci_address

MAX_BYTES = 1024 * 1024
MAX_RESOURCES = 64
DEFAULT_PREFIX = "amd.com"

_RESOURCE_KEYS = ["resourceName", "resourcePrefix", "selectors", "excludeTopology", "enableExporterHealthCheck"]
_RESOURCE_KEYS += ["deviceType", "disableDeviceConfig"]
_SELECTOR_KEYS = ["vendors", "devices", "drivers", "pciAddresses", "isRdma", "excludeTopology"]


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
    entries = _Object(_decode(content), "", ["resourceList"]).objects("resourceList", _RESOURCE_KEYS)
    if len(entries) > MAX_RESOURCES:
        raise BadConfig(f"resourceList can have at most {MAX_RESOURCES} entries.")
    resources = [_resource(entry) for entry in entries]
    [(name, times)] = Counter(resource.name for resource in resources).most_common(1)
    if times > 1:
        raise BadConfig(f"resourceList has {name} more than once. Give one entry a list of selectors.")
    return resources


class _Object:
    """A JSON object that knows its place in the file. As for AMD's plugin, keys have no case and null is absent."""

    def __init__(self, value: object, place: str, keys: Collection[str]) -> None:
        self.place = place
        if not isinstance(value, dict):
            raise BadConfig(f"{place or 'The file'} must be an object in braces, not {_shown(value)}.")
        spellings = {key.lower(): key for key in keys}
        for key in value:
            if key.lower() not in spellings:
                likely = difflib.get_close_matches(key[:50].lower(), spellings, n=1, cutoff=0.8)
                advice = f"Is it {spellings[likely[0]]}?" if likely else f"It can have: {', '.join(keys)}."
                raise BadConfig(f"{place or 'The file'} has the unknown key {_shown(key)}. {advice}")
        self._values = {spellings[key.lower()]: each for key, each in value.items() if each is not None}

    def flag(self, key: str, *, default: bool = False) -> bool:
        if not isinstance(value := self._values.get(key, default), bool):
            raise self._wrong(key, "true or false, without quotes")
        return value

    def text(self, key: str, *, default: str = "") -> str:
        if not (isinstance(value := self._values.get(key, ""), str) and (value or default)):
            raise self._wrong(key, "a name in quotes")
        return value or default

    def texts(self, key: str, normalize: Callable[[str], str | None], example: str) -> frozenset[str]:
        if not isinstance(values := self._values.get(key, []), list):
            raise self._wrong(key, f'a list such as ["{example}"]')
        texts = set()
        for index, value in enumerate(values):
            if not (text := isinstance(value, str) and normalize(value)):
                raise BadConfig(f'{self._place_of(key)}[{index}] must look like "{example}", not {_shown(value)}.')
            texts.add(text)
        return frozenset(texts)

    def objects(self, key: str, keys: Collection[str]) -> list["_Object"]:
        """One object stands for a list of one."""
        value, place = self._values.get(key), self._place_of(key)
        if isinstance(value, dict):
            return [_Object(value, place, keys)]
        if not (isinstance(value, list) and value):
            raise self._wrong(key, "an object, or a list of at least one")
        return [_Object(each, f"{place}[{index}]", keys) for index, each in enumerate(value)]

    def _place_of(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key

    def _wrong(self, key: str, expected: str) -> BadConfig:
        if key not in self._values:
            return BadConfig(f"{self._place_of(key)} is missing. It must be {expected}.")
        return BadConfig(f"{self._place_of(key)} must be {expected}, not {_shown(self._values[key])}.")


def _resource(entry: _Object) -> Resource:
    name = f"{entry.text('resourcePrefix', default=DEFAULT_PREFIX)}/{entry.text('resourceName')}"
    if not resource_names.is_extended(name):
        raise BadConfig(f"{entry.place} is named {_shown(name)}, and Kubernetes wants a name like amd.com/nic.")
    if resource_names.is_for_cards(name):
        raise BadConfig(f"{entry.place} is named {name}, which is for GPUs.")
    if entry.text("deviceType", default="netDevice") != "netDevice":
        raise BadConfig(f'{entry.place}.deviceType can only be "netDevice".')
    entry.flag("disableDeviceConfig")  # Either value is met: this plugin configures no device.
    excludes_topology = entry.flag("excludeTopology")
    selectors = tuple(_selector(each, excludes_topology) for each in entry.objects("selectors", _SELECTOR_KEYS))
    return Resource(name, selectors, asks_exporter=entry.flag("enableExporterHealthCheck"))


def _selector(entry: _Object, excludes_topology: bool) -> Selector:
    selector = Selector(
        vendors=entry.texts("vendors", _pci_id, "1dd8"),
        devices=entry.texts("devices", _pci_id, "1002"),
        drivers=entry.texts("drivers", _driver, "ionic"),
        addresses=entry.texts("pciAddresses", pci_address, "0000:41:00.0"),
        is_rdma=entry.flag("isRdma"),
        excludes_topology=entry.flag("excludeTopology", default=excludes_topology),
    )
    if not (selector.vendors or selector.devices or selector.drivers or selector.addresses or selector.is_rdma):
        raise BadConfig(f"{entry.place} would take every NIC, even the node's own. Name vendors, devices or drivers.")
    return selector


def _pci_id(text: str) -> str | None:
    match = re.fullmatch(r"(?:0x)?([0-9a-f]{4})", text.strip().lower())
    return match[1] if match else None


def _driver(text: str) -> str | None:
    match = re.fullmatch(r"[a-z0-9_-]+", text.strip().lower())
    return match[0] if match else None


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
