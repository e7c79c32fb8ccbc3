"""The containers that put a workspace in order before a session or a job begins, and what they report."""

from apps.runtimes import volume_links
from apps.runtimes.kubernetes import hami
from apps.runtimes.kubernetes.container import literal
from apps.runtimes.kubernetes.objects import Json
from apps.runtimes.kubernetes.session_files import HOME
from apps.runtimes.kubernetes.volume_manifests import FS_GROUP, MOUNT_ROOT
from apps.runtimes.protocol import WorkloadSpec

_HANDOVER, _LINKER = "handover", "link-volumes"
# The pod's status then has what was printed, even of a job that is over before anyone looks.
_REPORTING = ["sh", "-c", 'exec "$@" >/dev/termination-log', "sh"]


def manifests(spec: WorkloadSpec) -> list[Json]:
    containers = [_handover(spec)] if spec.former_uid else []
    if command := volume_links.command(spec, hub=MOUNT_ROOT, earlier_hubs=MOUNT_ROOT):
        containers.append(_container(spec, _LINKER, [*_REPORTING, *command]) | {"workingDir": HOME})
    return containers


def unfinished(pod: Json) -> Json:
    """The status of the one that the pod is waiting for, or that has failed. Empty once they have all succeeded."""
    return next((each for each in _statuses(pod) if _end_of(each).get("exitCode") != 0), {})


def notice(pod: Json) -> str:
    """Of one that failed, the words are the pod's reason instead."""
    ends = (_end_of(each) for each in _statuses(pod) if each["name"] == _LINKER)
    return next((volume_links.notice_from(end.get("message", "")) for end in ends if end.get("exitCode") == 0), "")


def why_failed(terminated: Json) -> str:
    """Empty if it never got as far as saying."""
    if '"sh": executable file not found' in terminated.get("message", ""):
        return "The image has no `sh`, which setting up its workspace and volumes needs."
    return volume_links.notice_from(terminated.get("message", "")) if terminated.get("reason") == "Error" else ""


def _statuses(pod: Json) -> list[Json]:
    # A webhook may have added others, even some that run for as long as the pod does.
    return [each for each in pod["status"].get("initContainerStatuses", []) if each["name"] in (_HANDOVER, _LINKER)]


def _end_of(status: Json) -> Json:
    return dict(status.get("state", {}).get("terminated", {}))


def _handover(spec: WorkloadSpec) -> Json:
    """The workspace's former UID lets its new one write. Nobody here may chown."""
    theirs = f"find {HOME} -xdev -user {spec.former_uid} ! -type l"
    script = f"{theirs} -exec chgrp {FS_GROUP} {{}} + -exec chmod g+rwX {{}} + || true"
    return _container(spec, _HANDOVER, ["sh", "-c", script], runAsUser=spec.former_uid)


def _container(spec: WorkloadSpec, name: str, command: list[str], **security: object) -> Json:
    return {
        "name": name,
        "image": spec.image,
        **({"imagePullPolicy": "Always"} if spec.always_pull else {}),
        "command": [literal(word) for word in command],
        "resources": {
            "requests": {"cpu": f"{spec.cpu_millis}m"},
            "limits": {"memory": f"{spec.memory_mib}Mi"},
        },
        "env": [{"name": variable, "value": value} for variable, value in hami.variables(None).items()],
        "securityContext": {**security, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "home", "mountPath": HOME}],
    }
