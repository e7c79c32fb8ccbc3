"""The order of the checks. Each is left out, and named as that, only if a store that it needs is unusable."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from threading import Thread

from django.db import connections

from apps.fleet.models import Cluster
from apps.operations.doctor import background, clusters, stores, upkeep
from apps.runtimes.protocol import Check, Verdict

_WATCHING_SHARE = 0.7  # Of a check's time. The rest is for its queries.


class Examination:
    """Checks run side by side, so that one that hangs or breaks costs only its own answer.

    It begins at once. `if_silent` is the fix for a part that gives no answer in time.
    """

    def __init__(self, name: str, examine: Callable[[], Iterable[Check]], *, seconds: float, if_silent: str) -> None:
        self._name, self._seconds, self._if_silent = name, seconds, if_silent
        self._deadline = time.monotonic() + seconds
        self._found: Future[list[Check]] = Future()
        # Not an executor's thread, which the interpreter would wait for on its way out.
        Thread(target=self._run, args=[examine], daemon=True).start()

    def checks(self) -> list[Check]:
        try:
            return self._found.result(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            return [Check(self._name, Verdict.FAILED, f"No answer in {self._seconds:g} s. {self._if_silent}")]

    def _run(self, examine: Callable[[], Iterable[Check]]) -> None:
        try:
            found = list(examine())
        except Exception as error:
            found = [Check(self._name, Verdict.FAILED, f"This could not be checked. {stores.one_line(error)}")]
        finally:
            connections.close_all()
        self._found.set_result(found)


def examine(*, seconds: float, is_in_worker: bool = False) -> Iterator[Check]:
    """The stores first, and then all else at once. Each of the two rounds has `seconds`.

    A worker cannot watch for other tasks, since it may be the only one and is busy with this.
    """
    begin = partial(Examination, seconds=seconds, if_silent=stores.REACH_DATABASE)
    database = begin("Database", stores.database)
    broker = begin("Broker", stores.broker, if_silent=stores.REACH_BROKER)
    proxy = begin("Sessions' proxy", clusters.proxy, if_silent=clusters.REACH_PROXY)
    room = begin("Disk", stores.disk_room, if_silent=stores.REACH_DISK)
    of_database, of_broker = database.checks(), broker.checks()
    yield from (*room.checks(), *of_database, *of_broker)
    if _has_failed(of_database):
        yield _unchecked("Worker, beat, secret key, restore and clusters", "database")
        yield from proxy.checks()
        return
    rest = [
        begin("Secret key", stores.secret_key),
        begin("Restore", stores.restore),
        begin("Mail", stores.mail_server),
        begin("Certificate", upkeep.certificate),
        begin("Snapshots", upkeep.last_snapshot, if_silent="Check the disk of GSHARE_SNAPSHOT_DIR."),
        begin("Clusters", partial(_every_cluster, begin), seconds=seconds + 1),  # Theirs run out first, by name.
        proxy,
    ]
    if _has_failed(of_broker):
        yield _unchecked("Worker and beat", "broker")
    elif not is_in_worker:
        yield from begin(
            "Worker and beat", partial(background.worker_and_beat, seconds=seconds * _WATCHING_SHARE)
        ).checks()
    for examination in rest:
        yield from examination.checks()


def _every_cluster(begin: Callable[..., Examination]) -> list[Check]:
    examinations = []
    for cluster in Cluster.objects.registered():
        probe, domain = partial(clusters.probe, cluster), partial(clusters.session_domain, cluster)
        examinations.append(begin(clusters.name_of(cluster), probe, if_silent=clusters.REACH_CLUSTER))
        examinations.append(begin(clusters.domain_name_of(cluster), domain, if_silent=clusters.REACH_DOMAIN))
    return [check for examination in examinations for check in examination.checks()] or [clusters.NONE]


def _has_failed(checks: list[Check]) -> bool:
    return any(check.verdict is Verdict.FAILED for check in checks)


def _unchecked(names: str, store: str) -> Check:
    return Check("Not checked", Verdict.WARNING, f"{names}. Fix the {store}, and run this again.")
