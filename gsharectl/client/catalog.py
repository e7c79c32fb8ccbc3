from typing import TypedDict, cast

from gsharectl.api import Api


class Offering(TypedDict):
    id: str
    gpu_model: str
    memory_mib: int
    hourly_rate: str
    simulated: bool


class Preset(TypedDict):
    id: str
    name: str
    cpus: str
    memory_mib: int
    resources: dict[str, int]
    hourly_rate: str
    is_default: bool


class Availability(TypedDict):
    offering: str
    gpu_model: str
    cards: int
    whole_cards_free: int
    largest_share_free: str


class DeviceAvailability(TypedDict):
    name: str
    installed: int
    unhealthy: int
    free: int
    most_free_on_a_node: int


class Capacity(TypedDict):
    results: list[Availability]
    resources: list[DeviceAvailability]


class Cluster(TypedDict):
    id: str
    name: str


class StorageClass(TypedDict):
    id: str
    name: str
    cluster: str
    any_node: bool
    expandable: bool
    monthly_rate: str


class Catalog:
    def __init__(self, api: Api) -> None:
        self._api = api

    def capacity(self) -> Capacity:
        """Say how much of each GPU model, and of other devices, is free where you may use it."""
        return cast(Capacity, self._api.get("/capacity"))

    def models(self) -> list[Offering]:
        """List the GPU models on offer, with their prices."""
        return [cast(Offering, row) for row in self._api.rows("/offerings") if row["enabled"]]

    def presets(self) -> list[Preset]:
        """List the amounts of CPUs and memory on offer."""
        return [cast(Preset, row) for row in self._api.rows("/presets") if row["enabled"]]

    def clusters(self) -> list[Cluster]:
        """List the clusters that you may use."""
        return [cast(Cluster, row) for row in self._api.rows("/clusters")]

    def storage_classes(self) -> list[StorageClass]:
        """List the kinds of storage that volumes can be made on."""
        return [
            cast(StorageClass, row) for row in self._api.rows("/storage-classes") if row["enabled"] and row["present"]
        ]
