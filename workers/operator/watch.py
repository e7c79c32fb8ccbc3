"""Following one kind of object, and naming those that change."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus

from apps.runtimes.kubernetes.client import ApiError
from apps.runtimes.kubernetes.objects import Json, Resource
from workers.operator.cluster import Cluster


@dataclass
class Watch:
    cluster: Cluster
    resource: Resource
    labels: str
    key: Callable[[Json], str]
    essence: Callable[[Json], object]  # An object has changed when this has.
    on_change: Callable[[str], None]
    pause_seconds: float  # Between watches, in case something ends each one at once.
    _known: dict[str, object] = field(default_factory=dict, init=False)

    def follow(self) -> Iterator[None]:
        """Run until a request fails, yielding at each sign that the watch works."""
        while True:
            try:
                yield from self._watch_from(self._catch_up())
            except ApiError as error:
                # Gone means that the server has forgotten our version, which is routine.
                if error.code != HTTPStatus.GONE:
                    raise
            time.sleep(self.pause_seconds)

    def _catch_up(self) -> str:
        items, version = self.cluster.client().snapshot(self.resource, labels=self.labels)
        for key in self._known.keys() - set(map(self.key, items)):
            self._forget(key)
        for item in items:
            self._remember(item)
        return version

    def _watch_from(self, version: str) -> Iterator[None]:
        while True:
            with self.cluster.client().watch(self.resource, labels=self.labels, version=version) as events:
                yield
                for event in events:
                    item = event["object"]
                    version = item["metadata"]["resourceVersion"]
                    if event["type"] == "DELETED":
                        self._forget(self.key(item))
                    elif event["type"] != "BOOKMARK":
                        self._remember(item)
            time.sleep(self.pause_seconds)

    def _remember(self, item: Json) -> None:
        key, essence = self.key(item), self.essence(item)
        if self._known.get(key) != essence:
            self._known[key] = essence
            self.on_change(key)

    def _forget(self, key: str) -> None:
        self._known.pop(key, None)
        self.on_change(key)
