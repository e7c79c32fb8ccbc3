"""What a node's own programs say of its devices. The agent and the device plugin post it as JSON."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class XidEvent:
    """The same card, code and time is the same event, however often it is posted."""

    card_uuid: str
    code: int
    at: datetime
    pod_uids: tuple[str, ...] = ()  # Of every pod that had a process on the card just before.
    run_ids: tuple[str, ...] = ()  # Of those among them that are sessions.


@dataclass(frozen=True)
class CardCondition:
    """None is a figure that the card or its driver does not give."""

    uuid: str
    is_lost: bool = False  # The driver can no longer reach it.
    temperature_celsius: int | None = None
    corrected_ecc_errors: int | None = None  # Both since the driver was loaded.
    uncorrected_ecc_errors: int | None = None
    memory_mib: int | None = None  # All that it has.


@dataclass(frozen=True)
class PluginDevice:
    resource: str  # As in amd.com/nic.
    address: str  # On the PCI bus.
    healthy: bool
    namespace: str = ""  # These two name the pod that has it, if the kubelet says.
    pod: str = ""


@dataclass(frozen=True)
class NodeHealth:
    """A part that is None is one that the sender does not look at."""

    node: str
    observed_at: datetime
    xids: tuple[XidEvent, ...] = ()
    cards: tuple[CardCondition, ...] | None = None
    plugin_devices: tuple[PluginDevice, ...] | None = None
    exporter_problem: str | None = None  # Why AMD's exporter does not answer. Empty while it does.
    cuda_version: str | None = None  # The newest that the node's driver supports, as "12.4".
