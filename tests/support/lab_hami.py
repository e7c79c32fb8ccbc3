"""The switches of the lab's stand-in for HAMi. Each has taken effect inside its block, and is undone after it."""

import json
from contextlib import contextmanager

from tests.kubelab.hami import plugin, scheduler
from tests.kubelab.hami.fitting import CORDON
from tests.support.waiting import wait_for


def card_uuid(lab, node, index):
    return plugin.card_uuid(lab.number, node, index)


@contextmanager
def faulty(lab, node, **switches):
    """Takes the fields of `plugin.Switches`."""
    plugin.Switches(**switches)  # A mistyped one fails here, and not in the lab's add-ons.
    try:
        _switch(lab, node, switches)
        yield
    finally:
        _switch(lab, node, {})


@contextmanager
def cordoned(lab, node, *indexes):
    uuids = ",".join(card_uuid(lab, node, index) for index in indexes)
    lab.kubectl("annotate", "node", node, "--overwrite", f"{CORDON}={uuids}")
    try:
        yield
    finally:
        lab.kubectl("annotate", "node", node, f"{CORDON}-")


@contextmanager
def without_scheduler(lab):
    def lease(verb, *flags):
        return lab.kubectl(verb, "lease", "-n", "kube-system", scheduler.NAME, "--ignore-not-found", *flags)

    with lab.stopped(scheduler.NAME):
        lease("delete")
        yield
    wait_for(lambda: lease("get"), what="HAMi's scheduler")


@contextmanager
def limited_to(lab, *, qps):
    rate_file = lab.kubeconfig.with_name(scheduler.RATE_FILE)
    rate_file.write_text(str(qps))
    try:
        yield
    finally:
        rate_file.unlink()


def _switch(lab, node, switches):
    text = json.dumps(switches)
    lab.kubectl("annotate", "node", node, "--overwrite", f"{plugin.SWITCHES}={text}")
    wait_for(lambda: lab.get("node", node)["metadata"]["annotations"][plugin.APPLIED] == text, what="the switches")
