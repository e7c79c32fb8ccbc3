"""Every route, as everyone. A route that is missing from the table fails the suite."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, reverse

from apps.accounts.models import Membership, Organization, Role
from apps.accounts.services import issue_token
from apps.audit.models import AuditEntry
from apps.catalog.models import Boost, Image, Policy, Preset
from apps.core.idempotency import run_once
from apps.core.models import IdempotencyKey
from apps.credits.models import Hold
from apps.fleet.models import NodePool
from apps.health.models import Fault, HealthEvent, NodeWatch, XidWatch
from apps.health.services import watches
from apps.metric_delivery.models import AllowedHost, MetricAccess
from apps.notifications.services import notify
from apps.reaper.models import ClusterWatch, Reclamation, Watch
from apps.reports.models import LedgerCheck, TaskRecord, UsageHistory, UsageReading
from apps.sessions.models import ConnectLink, LearnedDemand, Reservation
from apps.tenant_metrics.models import Backend, NamespaceBinding
from apps.tenant_metrics.services import tokens as metrics_tokens
from tests.support.fake_cluster import FakeCluster, node
from tests.support.kubeconfig import KUBECONFIG
from tests.support.world import wallet

# The owner, the peer and the guest are in one group, which the group admin and the org admin run.
# The stranger runs another group and another organization. "in" is a redirect to the sign-in page.
TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
home                                 GET     -               in   200   200  200   200      200   200  200
new_session                          GET     -               in   200   200  200   200      200   200  200
session                              GET     session         in   200   404  404   404      200   200  200
session_log                          GET     session         in   200   404  404   404      403   403  200
session_live                         GET     session         in   200   404  404   404      200   200  200
session_usage                        GET     session         in   200   404  404   404      200   200  200
connect_session                      POST    session         in   302   404  404   404      403   403  403
keep_session_running                 POST    session         in   302   404  404   404      403   403  403
pause_session                        GET     session         in   200   404  404   404      200   200  200
pause_session                        POST    session         in   302   404  404   404      302   302  302
resume_session                       POST    session         in   302   404  404   404      403   403  403
resize_session                       GET     session         in   200   404  404   404      403   403  403
resize_session                       POST    session         in   200   404  404   404      403   403  403
restart_session                      POST    session         in   302   404  404   404      403   403  403
terminate_session                    GET     session         in   200   404  404   404      200   200  200
terminate_session                    POST    session         in   302   404  404   404      302   302  302
teams                                GET     -               in   302   302  302   302      302   302  200
team_usage                           GET     group           in   200   200  200   404      200   200  200
wallet                               GET     -               in   200   200  200   200      200   200  200
tokens                               GET     -               in   200   200  200   200      200   200  200
revoke_token                         POST    apitoken        in   302   404  404   404      404   404  302
team_data_source                     GET     group           in   200   200  200   404      200   200  200
team_data_source                     POST    group           in   403   403  403   404      200   200  200
team_deliveries                      GET     group           in   200   200  200   404      200   200  200
team_metric_names                    GET     group           in   200   200  200   404      200   200  200
new_delivery                         GET     group           in   403   403  403   404      200   200  200
new_delivery                         POST    group           in   403   403  403   404      200   200  200
edit_delivery                        GET     metricaccess    in   403   403  403   404      200   200  200
edit_delivery                        POST    metricaccess    in   403   403  403   404      200   200  200
delete_delivery                      GET     metricaccess    in   403   403  403   404      200   200  200
delete_delivery                      POST    metricaccess    in   403   403  403   404      302   302  302
revoke_metrics_token                 POST    metricstoken    in   404   404  404   404      302   302  302
inbox                                GET     -               in   200   200  200   200      200   200  200
mark_all_read                        POST    -               in   302   302  302   302      302   302  302

account_login                        GET     -               200  302   302  302   302      302   302  302
account_logout                       GET     -               in   200   200  200   200      200   200  200
account_inactive                     GET     -               200  200   200  200   200      200   200  200
account_signup                       GET     -               200  302   302  302   302      302   302  302
account_confirm_email                GET     key             200  200   200  200   200      200   200  200
account_email_verification_sent      GET     -               200  200   200  200   200      200   200  200
account_change_password              GET     -               in   200   200  200   200      200   200  200
account_set_password                 GET     -               in   302   302  302   302      302   302  302
account_reset_password               GET     -               200  200   200  200   200      200   200  200
account_reset_password_done          GET     -               200  200   200  200   200      200   200  200
account_reset_password_from_key      GET     reset           200  200   200  200   200      200   200  200
account_reset_password_from_key_done GET     -               200  200   200  200   200      200   200  200

healthz                              GET     -               200  200   200  200   200      200   200  200
readyz                               GET     -               200  200   200  200   200      200   200  200
metrics                              GET     -               401  403   403  403   403      403   403  200
prometheus                           GET     endpoint        401  200   200  200   200      200   200  200
gate                                 GET     run             400  400   400  400   400      400   400  400
agent_samples                        POST    cluster         401  401   401  401   401      401   401  401
operator:settings                    GET     cluster         401  401   401  401   401      401   401  401
operator:report                      POST    cluster         401  401   401  401   401      401   401  401
operator:hints                       POST    cluster         401  401   401  401   401      401   401  401
agent_health:health                  POST    cluster         401  401   401  401   401      401   401  401
api:schema                           GET     -               200  200   200  200   200      200   200  200
api:docs                             GET     -               200  200   200  200   200      200   200  200
api:capacity                         GET     -               401  200   200  200   200      200   200  200

api:session-list                     GET     -               401  200   200  200   200      200   200  200
api:session-list                     POST    -               401  201   201  403   201      201   201  201
api:session-quote                    POST    -               401  200   200  200   200      200   200  200
api:session-detail                   GET     session         401  200   404  404   404      200   200  200
api:session-timeline                 GET     session         401  200   404  404   404      200   200  200
api:session-queue                    GET     queued          401  200   404  404   404      200   200  200
api:session-idleness                 GET     session         401  200   404  404   404      200   200  200
api:session-live                     GET     session         401  200   404  404   404      200   200  200
api:session-usage                    GET     session         401  200   404  404   404      200   200  200
api:session-keep-running             POST    session         401  200   404  404   404      403   403  403
api:session-runs                     GET     session         401  200   404  404   404      200   200  200
api:session-logs                     GET     session         401  200   404  404   404      403   403  200
api:session-connect                  POST    session         401  200   404  404   404      403   403  403
api:session-pause                    POST    session         401  200   404  404   404      200   200  200
api:session-resume                   POST    session         401  200   404  404   404      403   403  403
api:session-restart                  POST    session         401  200   404  404   404      403   403  403
api:session-terminate                POST    session         401  200   404  404   404      200   200  200

api:wallet-list                      GET     -               401  200   200  200   200      200   200  200
api:wallet-me                        GET     -               401  200   200  200   200      200   200  200
api:wallet-detail                    GET     wallet          401  200   404  404   404      404   404  200
api:wallet-entries                   GET     wallet          401  200   404  404   404      404   404  200
api:wallet-grant                     POST    wallet          401  403   404  404   404      404   404  200
api:wallet-deduct                    POST    wallet          401  403   404  404   404      404   404  200

api:offering-list                    GET     -               401  200   200  200   200      200   200  200
api:offering-detail                  GET     offering        401  200   200  200   200      200   200  200
api:offering-detail                  PATCH   offering        401  403   403  403   403      403   403  200
api:preset-list                      GET     -               401  200   200  200   200      200   200  200
api:preset-list                      POST    -               401  403   403  403   403      403   403  201
api:preset-detail                    GET     preset          401  200   200  200   200      200   200  200
api:preset-detail                    PATCH   preset          401  403   403  403   403      403   403  200
api:preset-detail                    DELETE  preset          401  403   403  403   403      403   403  204
api:image-list                       GET     -               401  200   200  200   200      200   200  200
api:image-list                       POST    -               401  403   403  403   403      403   403  201
api:image-detail                     GET     image           401  200   200  200   200      200   200  200
api:image-detail                     PATCH   image           401  403   403  403   403      403   403  200
api:image-detail                     DELETE  image           401  403   403  403   403      403   403  204
api:policy-list                      GET     -               401  200   200  200   200      200   200  200
api:policy-list                      POST    -               401  403   403  403   403      403   403  201
api:policy-detail                    GET     policy          401  200   404  404   404      404   404  200
api:policy-detail                    PATCH   policy          401  403   404  404   404      404   404  200
api:policy-detail                    DELETE  policy          401  403   404  404   404      404   404  204
api:boost-list                       GET     -               401  200   200  200   200      200   200  200
api:boost-list                       POST    -               401  403   403  403   403      403   403  201
api:boost-detail                     GET     boost           401  200   404  404   404      404   404  200
api:boost-detail                     PATCH   boost           401  403   404  404   404      404   404  200
api:boost-detail                     DELETE  boost           401  403   404  404   404      404   404  204

api:user-list                        GET     -               401  200   200  200   200      200   200  200
api:user-list                        POST    -               401  403   403  403   403      403   403  201
api:user-me                          GET     -               401  200   200  200   200      200   200  200
api:user-detail                      GET     user            401  200   404  404   404      200   200  200
api:user-detail                      PATCH   user            401  403   404  404   404      403   403  200
api:organization-list                GET     -               401  200   200  200   200      200   200  200
api:organization-list                POST    -               401  403   403  403   403      403   403  201
api:organization-detail              GET     organization    401  200   200  200   404      200   200  200
api:organization-detail              PATCH   organization    401  403   403  403   404      403   403  200
api:organization-detail              DELETE  organization    401  403   403  403   404      403   403  409
api:group-list                       GET     -               401  200   200  200   200      200   200  200
api:group-list                       POST    -               401  403   403  403   403      403   403  201
api:group-detail                     GET     group           401  200   200  200   404      200   200  200
api:group-gpu-usage                  GET     group           401  200   200  200   404      200   200  200
api:group-detail                     PATCH   group           401  403   403  403   404      403   403  200
api:group-detail                     DELETE  group           401  403   403  403   404      403   403  409
api:membership-list                  GET     -               401  200   200  200   200      200   200  200
api:membership-list                  POST    -               401  403   403  403   403      403   403  201
api:membership-detail                GET     membership      401  200   404  404   404      200   200  200
api:membership-detail                PATCH   membership      401  403   404  404   404      403   403  200
api:membership-detail                DELETE  membership      401  403   404  404   404      403   403  204
api:apitoken-list                    GET     -               401  200   200  200   200      200   200  200
api:apitoken-list                    POST    -               401  201   201  201   201      201   201  201
api:apitoken-detail                  GET     apitoken        401  200   404  404   404      404   404  200
api:apitoken-detail                  DELETE  apitoken        401  204   404  404   404      404   404  204

api:namespacebinding-list            GET     -               401  200   200  200   200      200   200  200
api:namespacebinding-list            POST    -               401  403   403  403   403      403   403  201
api:namespacebinding-detail          GET     namespacebinding 401 200   200  200   404      200   200  200
api:namespacebinding-detail          PATCH   namespacebinding 401 403   403  403   404      403   403  200
api:namespacebinding-detail          DELETE  namespacebinding 401 403   403  403   404      403   403  204
api:metricaccess-list                GET     -               401  200   200  200   200      200   200  200
api:metricaccess-list                POST    -               401  403   403  403   400      400   400  400
api:metricaccess-names               GET     -               401  400   400  400   400      400   400  400
api:metricaccess-detail              GET     metricaccess    401  200   200  200   404      200   200  200
api:metricaccess-detail              PATCH   metricaccess    401  403   403  403   404      200   200  200
api:metricaccess-detail              DELETE  metricaccess    401  403   403  403   404      204   204  204
api:allowedhost-list                 GET     -               401  200   200  200   200      200   200  200
api:allowedhost-list                 POST    -               401  403   403  403   403      403   403  201
api:allowedhost-detail               GET     allowedhost     401  200   200  200   404      200   200  200
api:allowedhost-detail               PATCH   allowedhost     401  403   403  403   404      403   403  200
api:allowedhost-detail               DELETE  allowedhost     401  403   403  403   404      403   403  204
api:metricstoken-list                GET     -               401  200   200  200   200      200   200  200
api:metricstoken-list                POST    -               401  403   403  403   400      201   201  201
api:metricstoken-detail              GET     metricstoken    401  404   404  404   404      200   200  200
api:metricstoken-detail              DELETE  metricstoken    401  404   404  404   404      204   204  204
api:backend-list                     GET     -               401  200   200  200   200      200   200  200
api:backend-detail                   GET     backend         401  404   404  404   404      404   404  200

api:cluster-list                     GET     -               401  200   200  200   200      200   200  200
api:cluster-list                     POST    -               401  403   403  403   403      403   403  201
api:cluster-detail                   GET     cluster         401  200   200  200   200      200   200  200
api:cluster-detail                   PATCH   cluster         401  403   403  403   403      403   403  200
api:cluster-detail                   DELETE  cluster         401  403   403  403   403      403   403  409
api:cluster-probe                    POST    cluster         401  403   403  403   403      403   403  200
api:cluster-operator-token           POST    cluster         401  403   403  403   403      403   403  201
api:cluster-agent-token              POST    cluster         401  403   403  403   403      403   403  201
api:nodepool-list                    GET     -               401  200   200  200   200      200   200  200
api:nodepool-list                    POST    -               401  403   403  403   403      403   403  201
api:nodepool-detail                  GET     nodepool        401  200   200  200   404      200   200  200
api:nodepool-detail                  PATCH   nodepool        401  403   403  403   404      403   403  200
api:nodepool-detail                  DELETE  nodepool        401  403   403  403   404      403   403  204
api:node-list                        GET     -               401  200   200  200   200      200   200  200
api:node-detail                      GET     node            401  404   404  404   404      404   404  200
api:node-detail                      PATCH   node            401  404   404  404   404      404   404  200
api:node-detail                      DELETE  node            401  404   404  404   404      404   404  409
api:node-cordon                      POST    node            401  404   404  404   404      404   404  200
api:node-uncordon                    POST    node            401  404   404  404   404      404   404  200
api:node-drain                       POST    node            401  404   404  404   404      404   404  200
api:devicehealth-list                GET     -               401  200   200  200   200      200   200  200
api:devicehealth-detail              GET     devicehealth    401  404   404  404   404      404   404  200
api:devicehealth-history             GET     devicehealth    401  404   404  404   404      404   404  200
api:devicehealth-fence               POST    devicehealth    401  404   404  404   404      404   404  200
api:devicehealth-return-to-service   POST    devicehealth    401  404   404  404   404      404   404  200
api:fault-list                       GET     -               401  200   200  200   200      200   200  200
api:fault-detail                     GET     fault           401  404   404  404   404      404   404  200
api:notification-list                GET     -               401  200   200  200   200      200   200  200
api:notification-detail              GET     notification    401  200   404  404   404      404   404  200
api:auditentry-list                  GET     -               401  403   403  403   200      200   200  200
api:auditentry-detail                GET     auditentry      401  404   404  404   404      200   200  200

admin:index                          GET     -               in   403   403  403   403      403   403  200
admin:monitoring                     GET     -               in   403   403  403   403      403   403  200
admin:monitoring_cards               GET     -               in   403   403  403   403      403   403  200
admin:monitoring_panel               GET     panel           in   403   403  403   403      403   403  200
admin:login                          GET     -               in   403   403  403   403      403   403  302
admin:logout                         POST    -               in   403   403  403   403      403   403  200
admin:password_change                GET     -               in   403   403  403   403      403   403  302
admin:password_change_done           GET     -               in   403   403  403   403      403   403  200
admin:jsi18n                         GET     -               in   403   403  403   403      403   403  200
admin:autocomplete                   GET     -               in   403   403  403   403      403   403  403
admin:app_list                       GET     app             in   403   403  403   403      403   403  200
admin:view_on_site                   GET     shortcut        in   403   403  403   403      403   403  302
"""

# Each model in the admin has the same five routes. This is what a super_admin may do besides look.
ADMIN_MODELS = {
    "accounts_user": "add change",
    "accounts_organization": "add change delete",
    "accounts_group": "add change delete",
    "accounts_membership": "add change delete",
    "accounts_apitoken": "",
    "audit_auditentry": "",
    "catalog_offering": "change",
    "catalog_preset": "add change delete",
    "catalog_image": "add change delete",
    "catalog_policy": "add change delete",
    "catalog_boost": "add change delete",
    "core_idempotencykey": "",
    "credits_wallet": "",
    "credits_hold": "",
    "credits_transfer": "",
    "credits_entry": "",
    "fleet_cluster": "add change",
    "fleet_node": "",
    "fleet_nodepool": "add change delete",
    "gpu_sessions_connectlink": "",
    "fleet_device": "",
    "gpu_sessions_session": "",
    "gpu_sessions_run": "",
    "gpu_sessions_allocation": "",
    "gpu_sessions_reservation": "",
    "gpu_sessions_learneddemand": "",
    "gpu_sessions_event": "",
    "health_devicehealth": "",
    "health_fault": "",
    "health_healthevent": "",
    "health_nodewatch": "",
    "health_xidwatch": "",
    "metric_delivery_allowedhost": "add change delete",
    "metric_delivery_cursor": "",
    "metric_delivery_metricaccess": "change delete",
    "notifications_notification": "",
    "reaper_clusterwatch": "",
    "reaper_reclamation": "",
    "reaper_watch": "",
    "reports_ledgercheck": "",
    "reports_taskrecord": "",
    "reports_usagehistory": "",
    "reports_usagereading": "",
    "tenant_metrics_backend": "",
    "tenant_metrics_metricstoken": "add",
    "tenant_metrics_namespacebinding": "add change blank",
}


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


HEADER, *ROWS = [line.split() for line in [*TABLE.splitlines(), *admin_rows()] if line]
CALLERS = HEADER[3:]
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
            Backend.objects.create(cluster=world.cluster, name="replica", checked_at=tomorrow),
            NamespaceBinding.objects.create(group=world.group, cluster=world.cluster, namespace="training"),
            metrics_tokens.issue(world.group, name="Grafana", actor=world.admin)[0],
            UsageHistory.objects.create(run=run),
            UsageReading.objects.create(run=run, since=run.created_at, until=run.created_at),
            Preset.objects.create(name="Unused", cpu_millis=1, memory_mib=128),
            Image.objects.create(name="Unused", reference="unused"),
            Policy.objects.create(scope="user", user=owner),
            NodePool.objects.create(name="Theirs", group=world.group),
            ConnectLink.objects.create(digest="digest", run=run, expires_at=run.created_at),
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

    def sign_everyone_in(self):
        """By caller, and by whether it sends a token. Made once, because signing in costs more than most requests."""
        self.clients = {("anon", False): Client(), ("anon", True): Client()}
        for caller, user in self.people.items():
            self.clients |= {(caller, False): self.world.signed_in(user), (caller, True): self.world.api(user)}

    def answer(self, route, caller):
        client = self.clients[caller, route.name.startswith(("api:", "operator:", "prometheus", "metrics"))]
        cookies = deepcopy(client.cookies)  # The database is rolled back after each request, and so are these.
        try:
            return self._answer(client, route, caller)
        finally:
            client.cookies = cookies

    def _answer(self, client, route, caller):
        send, url = getattr(client, route.method.lower()), reverse(route.name, args=self.arguments[route.about])
        response = send(url, self.bodies.get(route.name, {})) if route.method == "POST" else send(url)
        if route.name.startswith("admin:") and response.get("Location", "").startswith("/admin/login/"):
            return TURNED_AWAY[caller]
        if route.name == "admin:logout" and response.get("Location") == "/admin/":
            return TURNED_AWAY[caller]
        to_sign_in = response.get("Location", "").startswith(reverse("account_login"))
        return "in" if to_sign_in else str(response.status_code)


@pytest.mark.embedded
def test_every_route_answers_each_caller_as_the_table_says(world):
    scene, surprises = Scene(world), []
    scene.sign_everyone_in()
    for route in ROUTES:
        for caller, expected in route.expected.items():
            with transaction.atomic():
                transaction.get_connection().atomic_blocks[-1]._from_testcase = True
                if (answer := scene.answer(route, caller)) != expected:
                    surprises.append(f"{route.method} {route.name} as {caller}: {answer}, not {expected}")
                transaction.set_rollback(True)
    assert surprises == []


def served_routes(patterns, namespace=""):
    """Yield (name, method), with None for a method where the view does not declare its own."""
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from served_routes(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else namespace)
        elif pattern.name or namespace != "admin:":  # The admin's nameless routes are redirects and its 404.
            methods = set(getattr(pattern.callback, "actions", [])) - {"head"}
            yield from ((f"{namespace}{pattern.name}", method and method.upper()) for method in methods or [None])


def test_the_table_lists_every_route():
    listed = {(route.name, method) for route in ROUTES for method in (route.method, None)}
    assert set(served_routes(get_resolver().url_patterns)) - listed == set()


@pytest.mark.parametrize("caller", ["peer", "guest", "stranger"])
def test_lists_show_nothing_of_what_their_details_hide(world, caller):
    scene = Scene(world)
    api = world.api(scene.people[caller])
    for route in ROUTES:
        if route.name.endswith("-detail") and route.method == "GET" and route.expected[caller] == "404":
            listing = api.get(reverse(route.name.replace("-detail", "-list")))
            assert scene.arguments[route.about][0] not in listing.content.decode(), route.name
