import json
from dataclasses import asdict

from tests.workers.operator.servers import CLUSTER_ID, LoopbackServer

HIGHEST_CODE = 999


def error(status, message):
    return status, {"error": {"code": "any", "message": message, "request_id": "req_1"}}


class FakeControlPlane(LoopbackServer):
    def __init__(self, *pods):
        self.pods = pods
        self.failure = None  # A status and a body, to answer everything with.
        self.failed = []  # The bodies that it was the answer to.
        self.samples = []
        self.health = []

    @property
    def xids(self):
        return [xid for health in self.health for xid in health["xids"]]

    def answer(self, request):
        body = json.loads(request.body)
        if failure := self.failure:
            self.failed.append(body)
            request.reply(*failure)
        elif any(xid["code"] > HIGHEST_CODE for xid in body.get("xids", [])):
            request.reply(*error(400, "xids.0.code: It is too large."))
        elif request.path == f"/internal/agent/{CLUSTER_ID}/health":
            self.health.append(body)
            request.reply(204)
        else:
            self.samples += body["samples"]
            request.reply(200, {"runs": [{"id": pod.run_id, **asdict(pod)} for pod in self.pods]})
