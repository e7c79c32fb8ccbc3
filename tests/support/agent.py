"""A node's agent, as the server sees it."""

import json
from dataclasses import asdict

from django.core.serializers.json import DjangoJSONEncoder
from django.test import Client
from django.utils import timezone

from apps.fleet.services import operators


class Agent:
    def __init__(self, world, cluster, node_name):
        self.cluster, self.node_name, self.client = cluster, node_name, Client()
        self.token = operators.issue_agent_token(cluster, actor=world.admin)

    def post(self, *samples, **changes):
        body = {"node": self.node_name, "sent_at": timezone.now(), "samples": list(map(asdict, samples))} | changes
        return self.call(f"agent/{self.cluster.pk}/samples", body)

    def call(self, route, body):
        data, headers = json.dumps(body, cls=DjangoJSONEncoder), {"Authorization": f"Bearer {self.token}"}
        return self.client.post(f"/internal/{route}", data, content_type="application/json", headers=headers)
