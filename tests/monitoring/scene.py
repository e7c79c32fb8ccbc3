"""The shipped rule file in Prometheus's own rule engine, by way of `promtool test rules`."""

import json
import subprocess

from apps.monitoring.tenants import series
from apps.runtimes.usage import CardUsage, GpuUse, PodName
from tests.monitoring import shipped
from tests.support import exporters, needs
from tests.support.prometheus import labels_once_scraped

CHECKED_MINUTE = 5
GIB = 2**30
CARD = 40 * GIB
ANNA, BEN = PodName("team-a", "train"), PodName("team-b", "serve")
NAMES = {
    "share": series.SHARE,
    "percent": series.UTILIZATION,
    "card_percent": series.CARD_UTILIZATION,
    "used": series.MEMORY_USED,
    "reserved": series.MEMORY_RESERVED,
    "watts": series.POWER,
    "joules": series.ENERGY,
}


class Scene:
    """Pages that are scraped for 20 minutes. The fake dcgm-exporter's card draws 55 W, and 3.1 W for each percent."""

    def __init__(self, folder):
        self.folder, self.inputs, self.checks, self.alert_checks = folder, {}, [], []
        self.groups, self.site = shipped.rule_groups(), {"cluster": "lab"}

    def only(self, *parts):
        """Save time by running only the groups that have one of these in their name."""
        self.groups = [group for group in self.groups if set(parts) & set(group["name"].split("."))]
        return self

    def scrape(self, job, page, *, namespace="monitoring", honor_labels=False, growing=False, **target):
        target = {**self.site, "job": job, "instance": job, "namespace": namespace, "pod": f"{job}-0", **target}
        for line in [*page.splitlines(), "up 1"]:
            if line and not line.startswith("#"):
                name, _, value = line.rpartition(" ")
                labels = dict(labels_once_scraped(name, (*target.items(), ("container", job))))
                if honor_labels:
                    exported = [label for label in labels if label.startswith("exported_")]
                    labels |= {label.removeprefix("exported_"): labels.pop(label) for label in exported}
                is_growing = growing and name != "up"
                self.store(labels, [float(value) * (minute if is_growing else 1) for minute in range(21)])

    def store(self, labels, value_each_minute):
        self.inputs[tuple(sorted(labels.items()))] = value_each_minute

    def dcgm(self, percent, *, used=0, holder=None, uuid="GPU-1", job="dcgm", mig=False, **options):
        labels = {"namespace": holder.namespace, "pod": holder.name, "container": "main"} if holder else {}
        page = exporters.dcgm({uuid: CardUsage(percent, used)}, node="n1", mig=mig, **labels)
        self.scrape(job, page, **options)

    def hami(self, percent, users, *, names="new", uuid="GPU-1", job="hami", **options):
        """`users` has each pod's percent, bytes and limit."""
        card = CardUsage(percent, 0, {pod: GpuUse(use[0], use[1]) for pod, use in users.items()})
        page = exporters.hami({uuid: card}, names=names)
        name, labels = {
            "old": ("vGPU_device_memory_limit_in_bytes", ("podnamespace", "podname", "ctrname", "deviceuuid")),
            "new": ("hami_vgpu_memory_limit_bytes", ("namespace", "pod", "container", "device_uuid")),
        }[names]
        limits = [(name, dict(zip(labels, (*pod, "session", uuid), strict=True)), use[2]) for pod, use in users.items()]
        self.scrape(job, page + exporters.page(limits), **options)

    def gshare(self, sessions, *, uuid="GPU-1", job="gshare", **options):
        """`sessions` has each pod's shares of memory and of cores."""
        rows = [
            (f"gshare_session_gpu_{name}", {"namespace": pod.namespace, "pod": pod.name, "UUID": uuid}, value)
            for pod, (memory, cores) in sessions.items()
            for name, value in [
                ("share", max(memory, cores)),
                ("cores_share", cores),
                ("reserved_bytes", memory * CARD),
            ]
        ]
        self.scrape(job, exporters.page(rows), **{"namespace": "gshare", "honor_labels": True, **options})

    def expect(self, **figures):
        """For each named series, the value for each pod. It must have no other."""
        for name, values in figures.items():
            labelled = [({"namespace": pod.namespace, "pod": pod.name, "UUID": "GPU-1"}, values[pod]) for pod in values]
            self.expect_of(NAMES[name], labelled)
        self.check()

    def expect_of(self, expression, labelled_values):
        samples = [(self.site | labels, round(value * 1000)) for labels, value in labelled_values]
        self.checks.append((f"round(1000 * ({expression}))", samples))

    def expect_alerts(self, name, *labels_and_summaries, at):
        """Exactly these are firing after that many minutes."""
        [rule] = [rule for group in self.groups for rule in group["rules"] if rule.get("alert") == name]
        alerts = [
            {"exp_labels": self.site | labels, "exp_annotations": rule["annotations"] | {"summary": summary}}
            for labels, summary in labels_and_summaries
        ]
        self.alert_checks.append({"alertname": name, "eval_time": f"{at}m", "exp_alerts": alerts})

    def check(self):
        rules, path = self.folder / "rules.yaml", self.folder / "test.yaml"
        rules.write_text(json.dumps({"groups": self.groups}))
        order = [group["name"] for group in self.groups]
        path.write_text(json.dumps({"rule_files": [str(rules)], "group_eval_order": order, "tests": [self._test()]}))
        result = subprocess.run([needs.program("promtool"), "test", "rules", path], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def _test(self):
        inputs = [
            {"series": _selector(dict(labels)), "values": " ".join(map(str, values))}
            for labels, values in self.inputs.items()
        ]
        checks = [
            {
                "expr": query,
                "eval_time": f"{CHECKED_MINUTE}m",
                "exp_samples": [{"labels": _selector(labels), "value": value} for labels, value in samples],
            }
            for query, samples in self.checks
        ]
        return {
            "interval": "1m",
            "input_series": inputs,
            "promql_expr_test": checks,
            "alert_rule_test": self.alert_checks,
        }


def _selector(labels):
    return "{" + ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items() if value) + "}"
