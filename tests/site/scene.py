"""The table of routes, and an installation that has a row for each of them to be about."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import timedelta

from django.contrib.contenttypes.models import ContentType
from django.db.models import Value
from django.db.models.functions import Concat
from django.test import Client
from django.urls import reverse

from apps.accounts.models import Group, Membership, Organization, Role, User
from apps.accounts.services import issue_token
from apps.audit.models import AuditEntry
from apps.catalog.models import Boost, Image, Policy, Preset
from apps.core.idempotency import run_once
from apps.core.models import IdempotencyKey
from apps.credits.models import Hold
from apps.fleet.models import NodePool
from apps.health.models import Fault, HealthEvent, NodeWatch, XidWatch
from apps.health.services import watches
from apps.metrics.models import Backend
from apps.monitoring.delivery.models import AllowedHost, MetricAccess
from apps.monitoring.models import LedgerCheck, TaskRecord
from apps.monitoring.tenants.models import NamespaceBinding
from apps.monitoring.tenants.services import tokens as metrics_tokens
from apps.notifications.models import Webhook
from apps.notifications.services import notify
from apps.sessions.idle.models import ClusterWatch, Reclamation, Watch
from apps.sessions.models import ConnectLink, LearnedDemand, OriginPort, Reservation, Session
from apps.sessions.usage.models import UsageHistory, UsageReading
from apps.storage.models import Volume
from tests.pages.reading import MARKUP, Page
from tests.site.routes import (
    bookings,
    credits,
    disks,
    files,
    jobs,
    lessons,
    limits,
    notifications,
    operations,
    people,
    personal,
    platform,
    projects,
    reports,
    session_templates,
    sharing,
    signin,
    storage,
    sweeps,
    terms,
)
from tests.support.fake_cluster import FakeCluster, node
from tests.support.kubeconfig import KUBECONFIG
from tests.support.world import wallet

PARTS = [
    bookings,
    people,
    signin,
    credits,
    storage,
    reports,
    notifications,
    personal,
    disks,
    files,
    jobs,
    operations,
    sharing,
    sweeps,
    projects,
    lessons,
    limits,
    session_templates,
    terms,
]
ADMIN_MODELS = {model: allowed for part in [platform, *PARTS] for model, allowed in part.ADMIN_MODELS.items()}


@dataclass(frozen=True)
class Route:
    name: str
    method: str
    about: str
    expected: dict


def admin_rows():
    for model, allowed in ADMIN_MODELS.items():
        about = model.rpartition("_")[2]
        to_empty_form = 302 if "blank" in allowed else 200  # It comes back, unless every field may be blank.
        for view, method, subject, status in [
            ("changelist", "GET", "-", 200),
            ("history", "GET", about, 200),
            ("change", "GET", about, 200),
            ("change", "POST", about, to_empty_form if "change" in allowed else 403),
            ("add", "GET", "-", 200 if "add" in allowed else 403),
            ("delete", "GET", about, 200 if "delete" in allowed else 403),
        ]:
            yield f"admin:{model}_{view} {method} {subject} in 403 403 403 403 403 403 {status}"


CALLERS = platform.TABLE.strip().splitlines()[0].split()[3:]
LINES = [line for part in [platform, *PARTS] for line in part.TABLE.strip().splitlines()[1:]]
ROWS = [line.split() for line in [*LINES, *admin_rows()] if line]
ROUTES = [Route(*row[:3], dict(zip(CALLERS, row[3:], strict=True))) for row in ROWS]
# What a caller whom the admin sends to its sign-in page gets there, as that page's own row shows.
TURNED_AWAY = next(route.expected for route in ROUTES if route.name == "admin:login")


class Scene:
    def __init__(self, world):
        owner = world.person("owner")
        elsewhere = Organization.objects.create(name="Company")
        stranger = world.person("stranger", role=Role.GROUP_ADMIN, group=world.new_group("Sales", elsewhere))
        Membership.objects.create(user=stranger, role=Role.ORG_ADMIN, organization=elsewhere)
        self.world = world
        self.people = {
            "owner": owner,
            "peer": world.person("peer"),
            "guest": world.person("guest", role=Role.GUEST),
            "stranger": stranger,
            "group": world.person("lead", role=Role.GROUP_ADMIN),
            "org": world.person("dean", role=Role.ORG_ADMIN),
            "super": world.person("root", role=None),
        }
        type(owner).objects.filter(pk=self.people["super"].pk).update(is_super_admin=True)
        session = world.start(owner, share=0.5)
        run, entry = session.runs.get(), wallet(owner).entries.get()
        queued, tomorrow = world.create(owner, count=2), run.created_at + timedelta(days=1)
        notify(owner, "News", "Details")
        run_once(dict, caller_id=owner.pk, key="key", request=None)
        type(world.cluster).objects.update(session_domain="*.gpu.test")  # Or it could have no gateway token.
        world.fakes["new"] = FakeCluster("uid-new", [node("fresh")])
        delivery = MetricAccess.objects.create(group=world.group, cluster=world.cluster, name="ours")
        rows = [
            *(delivery, delivery.cursors.create(replica="prometheus-0", delivered_until=tomorrow)),
            AllowedHost.objects.create(origin="https://metrics.test", group=world.group),
            *(owner, owner.memberships.get(), world.group, world.organization, owner.notifications.get()),
            *(issue_token(owner, name="mine", actor=owner)[0], IdempotencyKey.objects.get()),
            *(wallet(owner), Hold.objects.get(), entry, entry.transfer),
            *(session, run, run.allocations.get(), session.timeline.first()),
            *(world.cluster, run.node, run.devices.get(), world.a100),
            AuditEntry.objects.get(action="session.create", target_id=session.pk),
            Boost.objects.create(user=owner, extra_priority=1, expires_at=tomorrow),
            Reservation.objects.create(session=queued, node=run.node, made_at=tomorrow),
            LearnedDemand.objects.get(),
            ClusterWatch.objects.create(cluster=world.cluster),
            Watch.objects.create(run=run),
            Reclamation.objects.create(run=run, cause="idle", quiet_since=run.created_at),
            device := watches.of_card(run.devices.get()),
            Fault.objects.create(device=device),
            HealthEvent.objects.create(device=device, message="News"),
            NodeWatch.objects.create(node=run.node),
            XidWatch.objects.create(cluster=world.cluster),
            LedgerCheck.objects.create(due_at=tomorrow),
            TaskRecord.objects.create(name="bill"),
            Backend.objects.create(cluster=world.cluster, name="replica", source="settings", checked_at=tomorrow),
            NamespaceBinding.objects.create(group=world.group, cluster=world.cluster, namespace="training"),
            metrics_tokens.issue(world.group, name="Grafana", actor=world.admin)[0],
            UsageHistory.objects.create(run=run),
            UsageReading.objects.create(run=run, since=run.created_at, until=run.created_at),
            Preset.objects.create(name="Unused", cpu_millis=1, memory_mib=128),
            Image.objects.create(name="Unused", reference="unused"),
            Policy.objects.create(scope="user", user=owner),
            NodePool.objects.create(name="Theirs", group=world.group),
            ConnectLink.objects.create(digest="digest", run=run, expires_at=run.created_at),
            OriginPort.objects.create(number=20000, owner=owner, session=session),
            run.visits.create(kind="browser", user=owner, url="https://session.test/", times_reset=0),
            session.shares.create(user=world.person("colleague"), port=6006, expires_at=tomorrow),
        ]
        self.arguments = {row._meta.model_name: [row.pk] for row in rows} | {
            "-": [],
            "queued": [queued.pk],
            "endpoint": ["api/v1/metadata"],
            "key": ["unknown"],
            "reset": ["1", "unknown"],
            "app": ["fleet"],
            "panel": ["gpu-power"],
            "shortcut": [ContentType.objects.get_for_model(session).pk, session.pk],
        }
        self.bodies = {
            "api:session-list": {"name": "new"},
            "api:wallet-grant": {"amount": "1"},
            "api:wallet-deduct": {"amount": "1"},
            "api:preset-list": {"name": "new", "cpus": 1, "memory_mib": 1024},
            "api:image-list": {"name": "new", "reference": "new"},
            "api:policy-list": {"scope": "group", "group": world.group.pk},
            "api:boost-list": {"user": owner.pk, "extra_priority": 1, "expires_at": tomorrow.isoformat()},
            "api:user-list": {"email": "new@example.org"},
            "api:organization-list": {"name": "new"},
            "api:nodepool-list": {"name": "new"},
            "api:group-list": {"name": "new"},
            "api:membership-list": {"user": stranger.pk, "group": world.group.pk},
            "api:apitoken-list": {"name": "new"},
            "api:metricaccess-list": {"group": world.group.pk, "name": "new", "spec": {}},  # No cluster is measured.
            "api:allowedhost-list": {"origin": "https://new.test"},
            "api:metricstoken-list": {"group": world.group.pk, "name": "new"},
            "api:namespacebinding-list": {"group": world.group.pk, "cluster": "lab", "namespace": "new"},
            "api:cluster-list": {"name": "new", "kubeconfig": KUBECONFIG},
        }
        self.owner, self.session = owner, session
        for part in PARTS:
            part.add_to(self)
        for model in (User, Group, Organization, Session, Volume, Webhook):
            model.objects.update(name=Concat("name", Value(MARKUP)))

    def add(self, *rows):
        self.arguments |= {row._meta.model_name: [row.pk] for row in rows}

    def sign_everyone_in(self):
        """By caller, and by whether it sends a token. Made once, because signing in costs more than most requests."""
        self.clients = {("anon", False): Client(), ("anon", True): Client()}
        for caller, user in self.people.items():
            self.clients |= {(caller, False): self.world.signed_in(user), (caller, True): self.world.api(user)}

    def answer(self, route, caller):
        client = self.clients[caller, route.name.startswith(("api:", "operator:", "gateway:", "prometheus", "metrics"))]
        cookies = deepcopy(client.cookies)  # The database is rolled back after each request, and so are these.
        try:
            return self._answer(client, route, caller)
        finally:
            client.cookies = cookies

    def _answer(self, client, route, caller):
        send, url = getattr(client, route.method.lower()), reverse(route.name, args=self.arguments[route.about])
        response = send(url, self.bodies.get(route.name, {})) if route.method == "POST" else send(url)
        if url.startswith("/admin/") and response.get("Location", "").startswith("/admin/login/"):
            return TURNED_AWAY[caller]
        if route.name == "admin:logout" and response.get("Location") == "/admin/":
            return TURNED_AWAY[caller]
        is_html = response.get("Content-Type", "").startswith("text/html")
        is_our_page = is_html and ":" not in route.name and not url.startswith("/admin/")
        if is_our_page and response.status_code == 200 and (flaws := Page(response).flaws()):
            return f"a page with {', '.join(flaws)}"
        to_sign_in = response.get("Location", "").startswith(reverse("account_login"))
        return "in" if to_sign_in else str(response.status_code)
