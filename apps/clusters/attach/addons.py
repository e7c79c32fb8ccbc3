"""What sessions need of a cluster and other projects provide, installed through their own Helm charts."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from apps.clusters.attach.administrator import Administrator
from apps.clusters.attach.errors import CannotAttach

_HELM_SECONDS = 900


@dataclass(frozen=True)
class Addon:
    release: str  # Also the chart's name in its repository.
    namespace: str
    repository: str
    own_values: tuple[str, ...] = ()
    cluster_settings: dict[str, str] = field(default_factory=dict)  # For a cluster that is not registered yet.
    default_values: str = ""  # A file in `deploy`. The administrator's values override it.
    runtime_class_value: str = ""  # Where the chart takes the class that gives a pod NVIDIA's driver.
    oldest_version: tuple[int, ...] = ()  # That takes those values.
    # The administrator's choices.
    chart: str = ""
    version: str = ""
    values: Path | None = None
    further_values: str = ""  # A file in `deploy`, which comes between the other two.

    def __str__(self) -> str:
        return f"Helm release {self.namespace}/{self.release}"

    def is_installed(self, administrator: Administrator) -> bool:
        listing = self._helm(administrator, "list", "--deployed", "--filter", f"^{self.release}$", "--output", "json")
        return bool(json.loads(listing))

    def install(self, administrator: Administrator, deploy: Path, runtime_class: str) -> None:
        defaults = yaml.safe_load((deploy / self.default_values).read_text()) if self.default_values else {}
        if self.runtime_class_value and runtime_class:
            section, key = self.runtime_class_value.split(".")
            defaults[section][key] = runtime_class
        # Not `install`, which refuses the name of a release that failed.
        further = [f"--values={deploy / self.further_values}"] if self.further_values else []
        arguments = ["upgrade", "--install", "--create-namespace", "--values=-", *further, *self.arguments()]
        self._helm(administrator, *arguments, stdin=json.dumps(defaults))

    def check_chart(self, administrator: Administrator) -> None:
        """Fetch the chart, so that a wrong one shows before anything has been changed."""
        chart = yaml.safe_load(self._helm(administrator, "show", "chart", *self._location()))
        version = tuple(map(int, re.findall(r"\d+", str(chart["version"]))))
        if chart["name"] == self.release and version < self.oldest_version:
            oldest = ".".join(map(str, self.oldest_version))
            raise CannotAttach(
                f"gShare installs {self.release} {oldest} or later, not {chart['version']}. Install that one with "
                f"helm yourself, and leave out --install {self.release}."
            )

    def arguments(self) -> list[str]:
        values = [f"--values={self.values}"] if self.values else []
        return [self.release, *self._location(), *values, *(f"--set={value}" for value in self.own_values)]

    def _location(self) -> list[str]:
        chart = [self.chart] if self.chart else [self.release, f"--repo={self.repository}"]
        return [*chart, f"--version={self.version}"] if self.version else chart

    def _helm(self, administrator: Administrator, *arguments: str, stdin: str = "") -> str:
        if not (helm := shutil.which("helm")):
            raise CannotAttach(f"Installing {self.release} takes helm, which is not on PATH.")
        target = [f"--kubeconfig={administrator.kubeconfig}", f"--namespace={self.namespace}"]
        context = [f"--kube-context={administrator.context}"] if administrator.context else []
        try:
            result = subprocess.run(  # noqa: S603 (the administrator's own arguments, and no shell)
                [helm, *arguments, *target, *context],
                input=stdin,
                capture_output=True,
                text=True,
                timeout=_HELM_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CannotAttach(f"helm took more than {_HELM_SECONDS} s over {self.release}.") from None
        if result.returncode:
            raise CannotAttach(f"helm failed on {self.release}: {result.stderr.strip()}")
        return result.stdout


ADDONS = {
    "hami": Addon(
        "hami",
        "kube-system",
        "https://project-hami.github.io/HAMi",
        default_values="hami/values.yaml",
        runtime_class_value="devicePlugin.runtimeClassName",
        oldest_version=(2, 8),
        version="2.10.0",
    ),
    "ingress": Addon(
        "traefik",
        "traefik",
        "https://traefik.github.io/charts",
        own_values=(
            "ingressClass.name=traefik",
            # By default it cuts off an upload after a minute.
            *(f"ports.{port}.transport.respondingTimeouts.readTimeout=0s" for port in ("web", "websecure")),
        ),
        cluster_settings={"ingress_class": "traefik", "ingress_namespace": "traefik"},
    ),
    "csi": Addon(
        "csi-driver-nfs", "kube-system", "https://raw.githubusercontent.com/kubernetes-csi/csi-driver-nfs/master/charts"
    ),
}
