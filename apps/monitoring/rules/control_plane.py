"""gShare itself, from its `/metrics`. Every replica gives the same series, so the highest counts."""

from apps.metrics import expressions
from apps.metrics.families import CLUSTER_LABEL
from apps.monitoring import series
from apps.monitoring.rules.builders import Alert, Rule, Site, by, chain, moved, with_first_of
from apps.monitoring.rules.readings import NAME_LABEL
from apps.runtimes import exporters

# For `check_monitoring`: which of these steady names, some for each exporter that the rules read, they believe.
BELIEVED = "exporter:believed:group"
WITNESSES = (
    *(exporters.DCGM_PERCENT, *exporters.HAMI_CARD_PERCENT, "kube_node_status_capacity"),
    *("nginx_ingress_controller_build_info", "traefik_config_reloads_total", "gshare_task_period_seconds"),
)

_LATE_SECONDS = 300
_UNCHECKED_HOURS = 3


def rules(site: Site) -> list[Rule]:
    queued = with_first_of(site.believed("gshare_queue_gpus > 0"), "namespace", exporters.NAMESPACE_LABELS)
    meaning = "Cards that its sessions wait for in gShare's queue, for any cluster"
    witnesses = moved(f"{{{expressions.one_of('__name__', WITNESSES)}}}", "__name__", NAME_LABEL)
    return [
        Rule(series.NAMESPACE_QUEUED, by("max", site.labels("namespace"), queued), meaning),
        Rule(BELIEVED, by("group", site.labels(NAME_LABEL), site.believed(witnesses))),
    ]


def alerts(site: Site) -> list[Alert]:
    def highest(name: str, *labels: str) -> str:
        return by("max", site.labels(*labels), site.believed(name))

    period = highest("gshare_task_period_seconds", "task")  # Only sweeps have one. Other tasks run when there is work.
    succeeded_at = chain("or", highest("gshare_task_last_success_timestamp_seconds", "task"), f"0 * {period}")
    return [
        Alert(
            "GshareTaskStalled",
            chain("-", "time()", succeeded_at, period) + f" > {_LATE_SECONDS}",
            minutes=5,
            severity="critical",
            condition=f"A sweep's next success is {_LATE_SECONDS // 60} minutes overdue, or it never had one",
            summary="gShare's task {{ $labels.task }} has stalled.",
            advice="Check that beat, a worker and Redis are running, and then the worker's log.",
        ),
        Alert(
            "GshareClusterSilent",
            highest("gshare_cluster_connected", CLUSTER_LABEL) + " == 0",
            minutes=5,
            severity="critical",
            condition="A cluster does not answer, or has not reported lately",
            summary=f"gShare does not hear from the cluster {{{{ $labels.{CLUSTER_LABEL} }}}}.",
            advice="No session can start or stop there. `gshare cluster probe NAME` says why.",
        ),
        Alert(
            "GshareLedgerBreach",
            highest("gshare_ledger_breaches") + " > 0",
            minutes=0,
            severity="critical",
            condition="The latest hourly check of the ledger found a breach",
            summary="gShare's ledger does not add up. Breaches: {{ $value }}.",
            advice="`gshare check_ledger` lists them, and so does the worker's log.",
        ),
        Alert(
            "GshareLedgerUnchecked",
            chain("-", "time()", highest("gshare_ledger_check_timestamp_seconds")) + f" > {_UNCHECKED_HOURS} * 3600",
            minutes=5,
            severity="warning",
            condition=f"No check of the ledger has finished for {_UNCHECKED_HOURS} hours",
            summary="gShare's ledger is not being checked.",
            advice="Look for watch_ledger in the worker's log, and run `gshare check_ledger`.",
        ),
        Alert(
            "GshareUnreachable",
            highest('up{job="gshare"}') + " == 0",
            minutes=5,
            severity="critical",
            condition="No target of the job `gshare` can be scraped",
            summary="gShare's /metrics does not answer, so its other alerts cannot fire.",
            advice="Check the web processes, the database, and the token that Prometheus sends.",
        ),
    ]
