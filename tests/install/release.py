"""gShare's chart on the lab, handled as docs/operate/install.md tells an administrator to."""

import base64
import json
import subprocess

from tests.support import needs
from tests.support.server import ADMIN, CHECKOUT, Api
from tests.support.waiting import wait_for

CHART = CHECKOUT / "deploy/helm/gshare"
NAME, NAMESPACE = "gshare", "installed"
URL = "http://console.lab1.test"


class Release:
    def __init__(self, lab, values, folder):
        self.lab = lab
        self.values = folder / "values.yaml"
        self.values.write_text(json.dumps(values))

    def helm(self, *arguments, check=True):
        command = [needs.program("helm"), "--kubeconfig", self.lab.kubeconfig, "--namespace", NAMESPACE, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0 or not check, result.stderr + self.story()
        return result

    def install(self, *flags, check=True):
        return self.helm("install", NAME, CHART, "--create-namespace", "-f", self.values, *flags, check=check)

    def upgrade(self, *flags):
        return self.helm("upgrade", NAME, CHART, "--reuse-values", *flags)

    def pods(self, component):
        selector = f"app.kubernetes.io/component={component}"
        return self.lab.get("pods", "-n", NAMESPACE, "-l", selector)["items"]

    def secret(self, name):
        data = self.lab.get("secret", "-n", NAMESPACE, f"{NAME}-{name}")["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def run(self, component, *command, stdin=b"", check=True):
        def live_pods():
            pods = self.pods(component)
            return [p for p in pods if p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]]

        pod = wait_for(live_pods, timeout=180, interval=1)[0]["metadata"]["name"]
        kubectl = ["kubectl", "--kubeconfig", self.lab.kubeconfig, "-n", NAMESPACE]
        result = subprocess.run(
            [*kubectl, "exec", "-i", pod, "-c", component, "--", *command],
            input=stdin,
            capture_output=True,
            timeout=600,
        )
        assert result.returncode == 0 or not check, (result.stdout[-4000:] + result.stderr).decode(errors="replace")
        return result

    def gshare(self, *arguments, **options):
        return self.run("web", "gshare", *arguments, **options).stdout.decode()

    def api(self):
        return Api(URL, self.gshare("create_token", ADMIN).strip())

    def story(self):
        logs = ["logs", "-l", f"app.kubernetes.io/instance={NAME}", "--all-containers", "--prefix", "--ignore-errors"]
        return "".join(
            self.lab.kubectl("-n", NAMESPACE, *command, check=False)
            for command in (["get", "pods"], [*logs, "--tail=15"])
        )
