"""The order of the checks. Each is left out, and named as that, only if a store that it needs is unusable."""

from collections.abc import Callable, Iterator
from functools import partial

from apps.fleet.models import Cluster
from apps.operations.doctor import background, clusters, stores
from apps.operations.doctor.deadline import Examination
from apps.runtimes.protocol import Check, Verdict

_Begin = Callable[..., Examination]
_WATCHING_SHARE = 0.7  # Of a check's time. The rest is for its queries.


def examine(*, seconds: float) -> Iterator[Check]:
    """The stores first, and then all else at once. Each of the two rounds has `seconds`."""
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
        begin("Clusters", partial(_every_cluster, begin), seconds=seconds + 1),  # Theirs run out first, by name.
        proxy,
    ]
    if _has_failed(of_broker):
        yield _unchecked("Worker and beat", "broker")
    else:
        yield from begin(
            "Worker and beat", partial(background.worker_and_beat, seconds=seconds * _WATCHING_SHARE)
        ).checks()
    for examination in rest:
        yield from examination.checks()


def _every_cluster(begin: _Begin) -> list[Check]:
    examinations = []
    for cluster in Cluster.objects.registered():
        probe, domain = partial(clusters.probe, cluster), partial(clusters.session_domain, cluster)
        examinations.append(begin(clusters.name_of(cluster), probe, if_silent=clusters.REACH_CLUSTER))
        if not cluster.is_local:
            examinations.append(begin(clusters.domain_name_of(cluster), domain, if_silent=clusters.REACH_DOMAIN))
    return [check for examination in examinations for check in examination.checks()] or [clusters.NONE]


def _has_failed(checks: list[Check]) -> bool:
    return any(check.verdict is Verdict.FAILED for check in checks)


def _unchecked(names: str, store: str) -> Check:
    return Check("Not checked", Verdict.WARNING, f"{names}. Fix the {store}, and run this again.")
