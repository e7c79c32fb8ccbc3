import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import apps.core.ids
import apps.fleet.validators


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("catalog", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("clu"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "kind",
                    models.CharField(
                        choices=[("kubernetes", "Kubernetes"), ("local", "Local")],
                        default="kubernetes",
                        editable=False,
                        max_length=20,
                    ),
                ),
                ("uid", models.CharField(editable=False, max_length=64, verbose_name="UID")),
                ("simulated", models.BooleanField(default=False, editable=False)),
                ("api_server", models.CharField(blank=True, editable=False, max_length=500, verbose_name="API server")),
                ("kubeconfig_reference", models.CharField(blank=True, editable=False, max_length=30)),
                (
                    "role",
                    models.CharField(
                        choices=[("primary", "Primary"), ("standby", "Standby")],
                        default="primary",
                        help_text="A standby takes what no primary can.",
                        max_length=10,
                    ),
                ),
                (
                    "node_selector",
                    models.CharField(
                        blank=True,
                        help_text="Use only the nodes that have these labels, as in pilot=yes,zone=a.",
                        max_length=1000,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A(!([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?|([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?(!?=([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)?)(,(!([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?|([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?(!?=([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)?))*\\Z",
                                "Give labels such as pilot=yes,zone!=a, with no spaces.",
                            )
                        ],
                    ),
                ),
                (
                    "namespace_prefix",
                    models.CharField(
                        default="gshare-",
                        help_text="For the namespaces of new workspaces.",
                        max_length=20,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A(?!kube-)[a-z0-9][a-z0-9-]*\\Z", "Use lower case, digits and -, but not kube-."
                            )
                        ],
                    ),
                ),
                (
                    "storage_class",
                    models.CharField(
                        blank=True,
                        help_text="For new workspaces. Empty is the cluster's default.",
                        max_length=253,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                                "Give a Kubernetes name: lower case, digits, - and dots.",
                            )
                        ],
                    ),
                ),
                (
                    "runtime_class",
                    models.CharField(
                        blank=True,
                        help_text="For GPU sessions. Set at registration if the cluster has one named nvidia.",
                        max_length=253,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                                "Give a Kubernetes name: lower case, digits, - and dots.",
                            )
                        ],
                    ),
                ),
                (
                    "session_domain",
                    models.CharField(
                        blank=True,
                        help_text="Resolves to this cluster's ingress. *.domain gives each session its own host, which is safest; a plain hostname puts sessions under paths. Empty is gShare's own hostname.",
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A(\\*\\.)?[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?\\Z",
                                "Give a lower-case hostname with no scheme or path, such as *.gpu.example.org or gpu.example.org.",
                            )
                        ],
                    ),
                ),
                (
                    "allow_shared_origin",
                    models.BooleanField(
                        default=False,
                        help_text="Accept that with sessions under paths, one person's page can act as another person.",
                    ),
                ),
                (
                    "session_scheme",
                    models.CharField(choices=[("https", "https"), ("http", "http")], default="https", max_length=5),
                ),
                (
                    "tls_secret",
                    models.CharField(
                        blank=True,
                        help_text="namespace/name of a certificate for the session domain. It is copied to each group's namespace.",
                        max_length=320,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?/[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                                "Give a namespace and a name, as in ingress/wildcard-tls.",
                            )
                        ],
                        verbose_name="TLS secret",
                    ),
                ),
                (
                    "tls_issuer",
                    models.CharField(
                        blank=True,
                        help_text="Or else a cert-manager ClusterIssuer.",
                        max_length=253,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                                "Give a Kubernetes name: lower case, digits, - and dots.",
                            )
                        ],
                        verbose_name="TLS issuer",
                    ),
                ),
                (
                    "ingress_class",
                    models.CharField(
                        blank=True,
                        help_text="Empty is the cluster's default.",
                        max_length=253,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                                "Give a Kubernetes name: lower case, digits, - and dots.",
                            )
                        ],
                    ),
                ),
                (
                    "ingress_namespace",
                    models.CharField(
                        blank=True,
                        help_text="Where the ingress controller runs. Narrows who can reach sessions.",
                        max_length=253,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                                "Give a Kubernetes name: lower case, digits, - and dots.",
                            )
                        ],
                    ),
                ),
                (
                    "ingress_annotations",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="A JSON object, added to each ingress.",
                        validators=[apps.fleet.validators.annotations],
                    ),
                ),
                (
                    "gate",
                    models.CharField(
                        choices=[
                            ("plain", "Plain: the link carries the app's own token"),
                            ("traefik", "Traefik forward auth"),
                            ("nginx", "ingress-nginx annotations"),
                        ],
                        default="plain",
                        help_text="With a gate, a session's link works only once.",
                        max_length=10,
                    ),
                ),
                (
                    "gate_url",
                    models.CharField(
                        blank=True,
                        help_text="gShare's address as the ingress controller reaches it. Empty is its public address.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\Ahttps?://([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*|\\[[0-9a-f:]+\\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9/._~%:-]*)?\\Z",
                                "Give an http or https URL, with a lower-case host and no login or query.",
                            )
                        ],
                        verbose_name="gate URL",
                    ),
                ),
                (
                    "hami_monitor_url",
                    models.CharField(
                        blank=True,
                        help_text="Empty finds the monitor that HAMi's chart installs. Or give its Service, as in http://name.namespace.svc:31992, or an address with {node} for each node's name.",
                        max_length=500,
                        validators=[apps.fleet.validators.url_for_each_node],
                        verbose_name="HAMi monitor URL",
                    ),
                ),
                (
                    "prometheus_url",
                    models.CharField(
                        blank=True,
                        help_text="Used in place of HAMi's monitor. A Service, as in http://prometheus.monitoring.svc:9090, is reached through the API server.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\Ahttps?://([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*|\\[[0-9a-f:]+\\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9/._~%:-]*)?\\Z",
                                "Give an http or https URL, with a lower-case host and no login or query.",
                            )
                        ],
                        verbose_name="Prometheus URL",
                    ),
                ),
                (
                    "prometheus_replicas",
                    models.CharField(
                        blank=True,
                        help_text="The URLs of other servers with the same series, with commas between. They stand in when it is down.",
                        max_length=2000,
                        validators=[apps.fleet.validators.urls],
                    ),
                ),
                (
                    "prometheus_services",
                    models.CharField(
                        blank=True,
                        help_text="Where to discover replicas for teams’ queries: a namespace and its Services’ labels, as in monitoring/app=prometheus.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?/(!([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?|([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?(!?=([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)?)(,(!([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?|([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?(!?=([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?)?))*\\Z",
                                "Give a namespace and labels, as in monitoring/app=prometheus.",
                            )
                        ],
                    ),
                ),
                (
                    "prometheus_direct",
                    models.BooleanField(
                        default=False,
                        help_text="Reach that Service without the API server, because gShare runs in this cluster.",
                    ),
                ),
                (
                    "prometheus_matcher",
                    models.CharField(
                        blank=True,
                        help_text='The labels of this cluster’s series, as in cluster="lab", if Prometheus has other clusters’ too.',
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                '\\A[A-Za-z_][A-Za-z0-9_]*="[^"\\\\\\x00-\\x1f\\ud800-\\udfff]*"(,[A-Za-z_][A-Za-z0-9_]*="[^"\\\\\\x00-\\x1f\\ud800-\\udfff]*")*\\Z',
                                'Give labels such as cluster="lab",site="north".',
                            )
                        ],
                    ),
                ),
                ("prometheus_credentials_reference", models.CharField(blank=True, editable=False, max_length=30)),
                (
                    "metric_source",
                    models.CharField(
                        choices=[
                            ("unknown", "Not known yet"),
                            ("prometheus", "Prometheus"),
                            ("hami", "HAMi's monitor"),
                            ("nvml", "This machine"),
                            ("none", "None"),
                        ],
                        default="unknown",
                        editable=False,
                        max_length=20,
                    ),
                ),
                ("metric_checks", models.JSONField(blank=True, default=list, editable=False)),
                ("metrics_checked_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("retired_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("reported_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("reached_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("last_error", models.TextField(blank=True, editable=False)),
                ("is_silent", models.BooleanField(default=False, editable=False)),
                ("recovered_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("checks", models.JSONField(blank=True, default=list, editable=False)),
                ("probed_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("route_verified", models.BooleanField(default=False, editable=False)),
                ("route_problem", models.TextField(blank=True, editable=False)),
                ("operator_token_digest", models.CharField(blank=True, editable=False, max_length=64)),
                ("operator_seen_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("agent_token_digest", models.CharField(blank=True, editable=False, max_length=64)),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("retired_at", None)), fields=("uid",), name="cluster_registered_once"
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("retired_at", None)),
                        fields=("name",),
                        name="cluster_name_unique",
                        violation_error_message="Another cluster has this name.",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="NodePool",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("npl"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.group",
                    ),
                ),
                (
                    "organization",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("nod"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=253)),
                ("deleted", models.BooleanField(default=False)),
                ("cordoned", models.BooleanField(default=False)),
                (
                    "cordoned_for_fault",
                    models.BooleanField(default=False, help_text="By gShare, which may therefore lift it."),
                ),
                ("uncordoned_at", models.DateTimeField(blank=True, null=True)),
                (
                    "cordon_synced_at",
                    models.DateTimeField(
                        blank=True,
                        default=django.utils.timezone.now,
                        help_text="Empty while the cluster has yet to be told.",
                        null=True,
                    ),
                ),
                ("drain_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "drain_mode",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("move", "Move sessions to other nodes"),
                            ("terminate", "Terminate sessions, deleting their files"),
                        ],
                        max_length=10,
                    ),
                ),
                ("drain_note", models.CharField(blank=True, max_length=500)),
                (
                    "fenced_resources",
                    models.JSONField(
                        blank=True, default=dict, help_text="How many of each resource's devices are out of service."
                    ),
                ),
                ("present", models.BooleanField(default=True)),
                ("ready", models.BooleanField()),
                ("online", models.BooleanField(default=True)),
                ("schedulable", models.BooleanField()),
                ("cpu_millis", models.PositiveIntegerField()),
                ("memory_mib", models.PositiveIntegerField(verbose_name="memory (MiB)")),
                ("cuda_version", models.CharField(blank=True, max_length=20, verbose_name="CUDA version")),
                ("foreign_cpu_millis", models.PositiveIntegerField(default=0)),
                ("foreign_memory_mib", models.PositiveIntegerField(default=0)),
                (
                    "resources",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="The capacity, allocatable and foreign count of each extended resource.",
                    ),
                ),
                (
                    "labelled_devices",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="The kind, id and health of each device in AMD's node labels.",
                    ),
                ),
                ("boot_id", models.CharField(blank=True, max_length=64)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="nodes", to="fleet.cluster"
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="nodes",
                        to="fleet.nodepool",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Device",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("dev"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("uuid", models.CharField(max_length=100, verbose_name="UUID")),
                ("index", models.PositiveSmallIntegerField()),
                ("present", models.BooleanField(default=True)),
                ("healthy", models.BooleanField()),
                (
                    "withheld",
                    models.CharField(
                        blank=True,
                        choices=[("plugin_down", "HAMi's device plugin is down"), ("cordoned", "Cordoned in HAMi")],
                        help_text="Why it is not healthy, if it has not failed.",
                        max_length=20,
                    ),
                ),
                ("memory_mib", models.PositiveIntegerField(verbose_name="memory (MiB)")),
                ("slots", models.PositiveIntegerField()),
                ("foreign_memory_mib", models.PositiveIntegerField(default=0)),
                ("foreign_cores_percent", models.PositiveIntegerField(default=0)),
                ("foreign_slots", models.PositiveIntegerField(default=0)),
                (
                    "fenced",
                    models.BooleanField(default=False, help_text="Taken out of service, for a fault or by an admin."),
                ),
                (
                    "fence_reason",
                    models.CharField(blank=True, help_text="In a word or two, as in Xid 79.", max_length=40),
                ),
                ("reserved_memory_milli", models.PositiveSmallIntegerField(default=0)),
                ("reserved_cores_milli", models.PositiveSmallIntegerField(default=0)),
                ("reserved_slots", models.PositiveSmallIntegerField(default=0)),
                (
                    "offering",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="devices", to="catalog.offering"
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="devices", to="fleet.node"
                    ),
                ),
            ],
            options={
                "ordering": ["node_id", "index"],
                "constraints": [
                    models.UniqueConstraint(fields=("node", "uuid"), name="device_unique_in_node"),
                    models.CheckConstraint(
                        condition=models.Q(("reserved_cores_milli__lte", 1000), ("reserved_memory_milli__lte", 1000)),
                        name="device_not_overbooked",
                    ),
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="nodepool",
            constraint=models.CheckConstraint(
                condition=models.Q(("group", None), ("organization", None), _connector="OR"),
                name="pool_has_one_tenant",
                violation_error_message="Dedicate a pool to a group or to an organization, not to both.",
            ),
        ),
        migrations.AddConstraint(
            model_name="node",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="node_name_unique_in_cluster"),
        ),
    ]
