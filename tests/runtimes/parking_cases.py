"""What the tests of parking share, on either runtime."""

import json
import uuid

from apps.runtimes.parking.protocol import Stage
from tests.support.waiting import wait_for


def settled(give_order):
    """Repeat an order until it has been carried out, as the control plane does."""

    def outcome():
        status = give_order()
        return status.stage not in (Stage.PARKING, Stage.RESTORING) and status

    return wait_for(outcome, timeout=120, what="the order to be carried out")


def park(runtime, spec, turn):
    host_mib = runtime.parking.status(spec.ref).host_mib
    wait_for(lambda: runtime.parking.set_memory_limit(spec.ref, spec.memory_mib + host_mib), what="the new limit")
    return settled(lambda: runtime.parking.park(spec.ref, turn=turn, host_mib=host_mib))


def restore(runtime, spec, turn):
    return settled(lambda: runtime.parking.restore(spec.ref, turn=turn))


def self_test(runtime, node, card, image=""):
    return wait_for(lambda: runtime.parking.self_test(node, card, image=image), timeout=180, what="the self-test")


class Cell:
    """One that has been sent to a kernel, whose answers are read as they come."""

    def __init__(self, socket, code, **content):
        self._socket, self._id, self.seen = socket, uuid.uuid4().hex, []
        header = {"msg_id": self._id, "msg_type": "execute_request", "session": self._id, "version": "5.3"}
        content = {"code": code, "silent": False, "allow_stdin": False, **content}
        socket.send(
            json.dumps({"channel": "shell", "header": header, "parent_header": {}, "metadata": {}, "content": content})
        )

    def next(self, kind):
        while True:
            message = json.loads(self._socket.recv())
            if message["parent_header"].get("msg_id") == self._id:
                self.seen.append(message["msg_type"])
                assert message["msg_type"] != "error", message["content"]
                if message["msg_type"] == kind:
                    return message["content"]

    def text(self):
        return self.next("stream")["text"].strip()
