"""One pod at a time is bound to a node. The lock is an annotation, by which the plugin knows whose cards to give."""

from datetime import UTC, datetime, timedelta

from tests.kubelab.api import Refused, annotations, find, pod_path

LOCK = "hami.io/mutex.lock"
EXPIRY = timedelta(minutes=5)


class Contended(Exception):
    pass


def holder(node):
    """The namespace and name of a pod, or None."""
    lock = annotations(node).get(LOCK)
    return tuple(lock.split(",")[1:]) if lock else None


def acquire(call, name, pod):
    """Makes as many requests as HAMi does, since their rate is what limits it."""
    node = call(f"nodes/{name}")
    if (other := holder(node)) == pod:
        return
    if other:
        since = datetime.fromisoformat(annotations(node)[LOCK].split(",")[0])
        if datetime.now(UTC) - since <= EXPIRY and find(call, pod_path(*other)):
            raise Contended(f"node {name} has been locked within 5m0s: node lock contention")
        release(call, name, other)
    node = call(f"nodes/{name}")
    lock = ",".join([f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", *pod])
    if holder(node) or not _replace(call, name, None, lock):
        raise Contended(f"node {name} is locked: node lock contention")


def release(call, name, pod):
    if holder(call(f"nodes/{name}")) == pod:
        _replace(call, name, pod, None)


def _replace(call, name, expected, lock):
    while holder(node := call(f"nodes/{name}")) == expected:
        change = {"annotations": {LOCK: lock}, "resourceVersion": node["metadata"]["resourceVersion"]}
        try:
            call(f"nodes/{name}", "PATCH", {"metadata": change})
        except Refused as error:
            if error.status != 409:
                raise
        else:
            return True
    return False
