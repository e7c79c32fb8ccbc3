"""Where a node's agent posts its samples. `workers.agent.control_plane` is the other end."""

from dataclasses import asdict

from rest_framework.request import Request
from rest_framework.response import Response

from apps.fleet.api.internal import AgentView
from apps.sessions.api.samples import SamplesSerializer
from apps.sessions.usage.services import live


class SamplesView(AgentView):
    def post(self, request: Request, cluster_id: str) -> Response:
        runs = live.take_from_agent(self.cluster, **self.parse(SamplesSerializer))
        return Response({"runs": list(map(asdict, runs))})
