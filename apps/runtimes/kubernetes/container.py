"""A pod's one container: what it runs, and what it is told."""

import json
from dataclasses import asdict
from importlib import resources

from apps.runtimes import jupyter_script, relay, ssh
from apps.runtimes.egress import OPEN, SessionNetwork
from apps.runtimes.jobs import JobSpec
from apps.runtimes.kubernetes import hami, session_files, time_limit, volume_manifests
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import Json
from apps.runtimes.kubernetes.session_files import HOME
from apps.runtimes.protocol import WorkloadSpec

NAME = "session"
PORT = 8888
HAS_PYTHON = "python3 -I -S -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null"
SUPERVISOR_SOURCE = resources.files(__package__).joinpath("supervisor.py").read_text(encoding="utf-8")

_PROBE_PORT = 18888
# The source travels in the environment, which keeps it out of `ps` and out of reach of `pkill -f`.
_RUN_SUPERVISOR = "import os; exec(os.environ.pop('GSHARE_SUPERVISOR'))"
# A job needs no Python. Without one it has no relay, and every process gets SIGTERM at once when it is stopped.
_SUPERVISE_JOB = f"""\
if {HAS_PYTHON}; then
  exec python3 -I -c "{_RUN_SUPERVISOR}" "$@"
fi
unset GSHARE_SUPERVISOR
gshare_keeper={session_files.FOLDER}/keep-umask-$(uname -m 2>/dev/null).so
[ -f "$gshare_keeper" ] && export LD_PRELOAD="$gshare_keeper${{LD_PRELOAD:+ $LD_PRELOAD}}"
gshare_grace=$1
shift
trap 'kill -TERM -1; while [ $((gshare_grace -= 1)) -ge 0 ] && kill -0 -1 2>/dev/null
  do sleep 1; done; exit 143' TERM
{time_limit.WATCH_IN_SHELL}"$@" &
wait $!
"""


def manifest(spec: WorkloadSpec, config: ClusterConfig) -> Json:
    program = _job(spec, spec.job) if spec.job else _app(spec)
    if config.network.ca_bundle:
        program["command"] = ["sh", f"{session_files.FOLDER}/{session_files.TRUST}", *program["command"]]
    memory = f"{spec.memory_mib}Mi"
    devices = {name: str(count) for name, count in spec.resources.items()}  # Kubernetes makes them requests too.
    cards = hami.limits(spec.gpu) if spec.gpu else {}
    no_overrides = {"name": "gshare", "mountPath": hami.OVERRIDES_FILE, "subPath": session_files.EMPTY}
    return {
        "name": NAME,
        "image": spec.image,
        **({"imagePullPolicy": "Always"} if spec.always_pull else {}),
        **program,
        "workingDir": HOME,
        "env": _environment(spec, config),
        "ports": [{"name": "relay", "containerPort": relay.PORT}],
        "resources": {
            # Unless it is named, the request for disk is the limit, and placement does not count disks.
            "requests": {"cpu": f"{spec.cpu_millis}m", "memory": memory, "ephemeral-storage": "0"},
            "limits": {"memory": memory, "ephemeral-storage": f"{config.scratch_gib}Gi", **devices, **cards},
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "home", "mountPath": HOME},
            {"name": "shm", "mountPath": "/dev/shm"},  # noqa: S108
            {"name": "gshare", "mountPath": session_files.FOLDER},
            {"name": "gshare", "mountPath": "/etc/passwd", "subPath": session_files.ACCOUNTS},
            *([no_overrides] if hami.has_library(spec.gpu) else []),
            *map(volume_manifests.container_mount, spec.volumes),
        ],
    }


def secret_values(spec: WorkloadSpec, network: SessionNetwork = OPEN) -> dict[str, str | bytes]:
    """What the container reads from the run's secret, by key."""
    return {
        "token": spec.secret,
        **{_variable_key(name): value for name, value in network.environment(spec.environment).items()},
        **{_file_key(path): content for path, content in _files(spec, network).items()},
    }


def files_volume(spec: WorkloadSpec, network: SessionNetwork = OPEN) -> Json:
    items = [{"key": _file_key(path), "path": path} for path in _files(spec, network)]
    items.append({"key": time_limit.KEY, "path": time_limit.KEY})
    return {"name": "gshare", "secret": {"secretName": spec.ref.pod.name, "items": items, "defaultMode": 0o555}}


def _files(spec: WorkloadSpec, network: SessionNetwork) -> dict[str, str | bytes]:
    for_share = session_files.FOR_SHARES if hami.has_library(spec.gpu) else {}
    for_cards = session_files.for_parking(spec.gpu.uuids, spec.gpu.memory_mib) if spec.gpu else {}
    for_relay = {"lock": asdict(spec.relay_lock), "port": relay.PORT, "app_port": None if spec.job else PORT}
    files = session_files.contents(spec.identity, network.ca_bundle)
    return {**files, session_files.RELAY_SETTINGS: json.dumps(for_relay), **for_cards, **for_share}


def _app(spec: WorkloadSpec) -> Json:
    return {
        "command": ["python3", "-I", "-c", _RUN_SUPERVISOR],
        "args": [
            str(spec.grace_seconds),
            "jupyter",
            "lab",
            "--ServerApp.open_browser=False",
            "--ServerApp.ip=127.0.0.1",
            f"--ServerApp.port={PORT}",
            f"--ServerApp.base_url={spec.base_path}",
            f"--ServerApp.root_dir={HOME}",
            "--ServerApp.trust_xheaders=True",
        ],
        # The supervisor answers it, from the app's first answer on, so a busy app is not taken for dead.
        # Not a startup probe: a kubelet takes up to three seconds longer to publish the result of one.
        "readinessProbe": {
            "httpGet": {"path": "/", "port": _PROBE_PORT},
            "periodSeconds": 2,
            "timeoutSeconds": 30,
            "failureThreshold": 1_000_000,
        },
    }


def _job(spec: WorkloadSpec, job: JobSpec) -> Json:
    return {
        "command": ["sh", "-c", literal(_SUPERVISE_JOB), "sh"],
        "args": [str(spec.grace_seconds), *map(literal, job.argv_with_folders(volume_manifests.MOUNT_ROOT))],
    }


def _environment(spec: WorkloadSpec, config: ClusterConfig) -> list[Json]:
    def from_secret(key: str) -> Json:
        return {"valueFrom": {"secretKeyRef": {"name": spec.ref.pod.name, "key": key}}}

    ours = {"HOME": HOME, "USER": ssh.USER, "LOGNAME": ssh.USER, "GSHARE_SUPERVISOR": SUPERVISOR_SOURCE}
    # Outside the workspace, so that a full one can still start and never holds the token.
    ours["JUPYTER_RUNTIME_DIR"] = "/tmp/jupyter-runtime"  # noqa: S108
    if spec.job:
        ours |= spec.job.environment
    else:
        ours["GSHARE_PROBE"] = json.dumps({"probe_port": _PROBE_PORT, "app_port": PORT, "path": f"{spec.base_path}api"})
    if spec.safe_mode and not spec.job:
        ours[jupyter_script.SAFE_MODE_VARIABLE] = "1"
    if spec.required_programs:
        ours["GSHARE_REQUIRED_PROGRAMS"] = json.dumps(dict(spec.required_programs))
    ours |= hami.variables(spec.gpu, allow_bursts=config.allow_compute_bursts)
    sites, variables = config.network.environment({}), {}
    for name, value in config.network.environment(spec.environment).items():
        if name not in ours:
            prefix = "" if spec.job or sites.get(name) == value else jupyter_script.PERSONAL_PREFIX
            variables[prefix + name] = from_secret(_variable_key(name))
    variables |= {} if spec.job else {"JUPYTER_TOKEN": from_secret("token")}
    variables |= {name: {"value": literal(value)} for name, value in ours.items()}
    return [{"name": name, **source} for name, source in variables.items()]


def literal(text: str) -> str:
    """Kubernetes would put a variable's value in place of $(NAME), and $ in place of $$."""
    return text.replace("$", "$$")


def _variable_key(name: str) -> str:
    return f"variable.{name}"


def _file_key(path: str) -> str:
    return f"file.{path.replace('/', '.')}"
