"""What a session's pod says about its run."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from apps.runtimes import jobs
from apps.runtimes.kubernetes import binding, init_containers, pull_errors, time_limit
from apps.runtimes.kubernetes.binding import Obstacle
from apps.runtimes.kubernetes.manifests import CONTAINER, JOB_LABEL, has_relay, ref_of
from apps.runtimes.kubernetes.objects import Json, condition, is_being_deleted, label, name_of, renewal_of
from apps.runtimes.protocol import Phase, WorkloadStatus

# The kubelet found the container gone, as after a reboot. Its "finishedAt" is when it noticed.
_UNWITNESSED_ENDS = ("Unknown", "ContainerStatusUnknown")
_FAILED_STARTS = ("StartError", "ContainerCannotRun")
_COMMAND_NOT_FOUND, _KILLED, _TERMINATED = 127, 137, 143
_SCHEDULERS_EVENTS = ("Scheduled", "FailedScheduling", "Filtering", "Binding")  # HAMi's can come late.
_OBSTACLE_SENTENCES = {
    Obstacle.UNTRIED: "Waiting for the cluster to schedule the pod and provide the workspace volume.",
    Obstacle.CLAIM: "Waiting for the cluster to provide the session's storage.",
    Obstacle.NODE_LOCK: "Waiting for HAMi, which hands out a node's cards to one pod at a time.",
}
_EVENT_SENTENCES = {
    "Pulling": "Downloading the image.",
    "FailedAttachVolume": "Waiting for the workspace volume: {}",
    "FailedMount": "Waiting for the workspace volume: {}",
    "FailedCreatePodSandBox": "The node cannot set the pod up yet: {}",
}


def status(
    pod: Json, *, node_down: bool = False, alive_at: datetime | None = None, events: list[Json] | None = None
) -> WorkloadStatus:
    """`alive_at` is the caller's evidence, and counts only if the pod says that it is running."""
    ref = ref_of(pod)
    handle = f"{pod['metadata']['namespace']}/{name_of(pod)}"
    found = partial(WorkloadStatus, ref.run_id if ref else "", node_down=node_down, handle=handle)
    found = partial(found, notice=init_containers.notice(pod))
    if is_job(pod):
        found = partial(found, started_at=_started_at(pod), exit_code=_own_exit_code(pod))
    events = sorted(
        (e for e in events or [] if not e.get("reason", "").startswith(_SCHEDULERS_EVENTS)), key=_event_order
    )
    if pull_error := _pull_error(pod, events):
        found = partial(found, pull_failure=_why_not_pulled(pod, replace(pull_error, is_final=True)))
    if reason := _why_ended(pod, events):
        ended_at = _ended_at(pod)
        found = partial(found, unschedulable=_was_refused_by_kubelet(pod))
        return found(Phase.ENDED, reason, alive_at=ended_at, ended_at=ended_at, timed_out=_has_timed_out(pod))
    if not is_running(pod):
        obstacle = binding.obstacle(pod)
        return found(
            Phase.STARTING,
            _why_waiting(pod, events),
            unschedulable=obstacle is Obstacle.UNSCHEDULABLE,
            unbound=obstacle not in (Obstacle.NONE, Obstacle.GATED, Obstacle.UNSCHEDULABLE),
            node_busy=obstacle in (Obstacle.NODE_LOCK, Obstacle.SCHEDULER_ERROR),
            pull_failing_since=pull_error.since if pull_error else None,
        )
    if not (has_answered(pod) or is_job(pod)):
        return found(Phase.STARTING, "Waiting for JupyterLab to answer.", alive_at=alive_at)
    uid = pod["metadata"]["uid"]
    relay_address = pod["status"].get("podIP", "") if has_relay(pod) else ""
    return found(Phase.READY, _why_disrupted(pod), relay_address, alive_at, pod_uid=uid)


def is_job(pod: Json) -> bool:
    return bool(label(pod, JOB_LABEL))


def is_running(pod: Json) -> bool:
    return bool(_state(pod, "running"))


def alive_by_lease(pod: Json, lease: Json | None, *, not_after: datetime) -> datetime | None:
    """A pod on a dead node says Running for ever, so its word is only as fresh as the node's heartbeat."""
    renewed_at = renewal_of(lease)
    if renewed_at is None or not is_running(pod):
        return None
    # A node that comes back renews its lease before it reports which pods it lost. Until then they are
    # still marked as not ready, from the time when it was away.
    ready = condition(pod, "Ready")
    if ready.get("status") == "False" and datetime.fromisoformat(ready["lastTransitionTime"]) < renewed_at:
        return None
    started_at = datetime.fromisoformat(_state(pod, "running")["startedAt"])
    return min(max(renewed_at, started_at), not_after)


def _container(pod: Json) -> Json:
    # A webhook may have added others.
    return next((each for each in pod["status"].get("containerStatuses", []) if each["name"] == CONTAINER), {})


def has_answered(pod: Json) -> bool:
    # Unlike the pod's Ready condition, neither of these is taken back when the node goes silent.
    container = _container(pod)
    return bool(container.get("started") and (container.get("ready") or is_being_deleted(pod)))


def _was_refused_by_kubelet(pod: Json) -> bool:
    """As for want of CPU, or because a device plugin gave it no card."""
    has_begun = _started_at(pod) or init_containers.unfinished(pod).get("containerID")
    is_refusal = pod["status"].get("phase") == "Failed" and pod["status"].get("reason") and not _why_disrupted(pod)
    return bool(is_refusal and not has_begun)


def _current_container(pod: Json) -> Json:
    return init_containers.unfinished(pod) or _container(pod)


def _pull_error(pod: Json, events: list[Json]) -> pull_errors.PullError | None:
    # The status keeps the last error for as long as the next try takes, which for a large image is minutes.
    is_trying_again = bool(events) and events[-1].get("reason") in ("Pulling", "Pulled")
    error = pull_errors.of(_current_container(pod), events)
    return None if error and is_trying_again and not error.is_final else error


def _why_not_pulled(pod: Json, error: pull_errors.PullError) -> str:
    verdict = "could not be pulled" if error.is_final else "could not be pulled so far"
    return f"The image {_current_container(pod)['image']} {verdict}: {_detail({'message': error.message})}"


def _state(pod: Json, name: str) -> Json:
    return dict(_container(pod).get("state", {}).get(name, {}))


def _started_at(pod: Json) -> datetime | None:
    state = _state(pod, "running") or _state(pod, "terminated")
    if not state.get("startedAt") or state.get("reason") in _FAILED_STARTS:
        return None
    return datetime.fromisoformat(state["startedAt"])


def _own_exit_code(pod: Json) -> int | None:
    """The job's, if it ended by itself. The supervisor of one that was told to stop exits with 143."""
    terminated = _state(pod, "terminated")
    if not terminated or terminated.get("reason") in (*_UNWITNESSED_ENDS, *_FAILED_STARTS) or _has_timed_out(pod):
        return None
    exit_code: int = terminated["exitCode"]
    return None if _why_disrupted(pod) and exit_code in (_TERMINATED, _KILLED) else exit_code


def _has_timed_out(pod: Json) -> bool:
    return bool(_state(pod, "terminated").get("message") == time_limit.REACHED)


def _ended_at(pod: Json) -> datetime | None:
    terminated = _state(pod, "terminated")
    if not terminated.get("finishedAt") or terminated.get("reason") in _UNWITNESSED_ENDS:
        return None
    return datetime.fromisoformat(terminated["finishedAt"])


def _why_ended(pod: Json, events: list[Json]) -> str:
    """Say why the pod is over, or nothing if it is not."""
    if _has_timed_out(pod):
        return "It reached its maximum runtime."
    if _was_refused_by_kubelet(pod):
        return f"The node refused the pod: {_detail(pod['status'])}"
    if failed := init_containers.unfinished(pod).get("state", {}).get("terminated"):
        return _why_disrupted(pod) or init_containers.why_failed(failed) or _why_not_started(failed)
    if is_job(pod) and (exit_code := _own_exit_code(pod)) is not None:
        return jobs.why_exited(exit_code)
    if terminated := _state(pod, "terminated"):
        return _why_disrupted(pod) or _why_exited(terminated)
    if pod["status"].get("phase") in ("Failed", "Succeeded"):
        return _why_disrupted(pod) or f"The node refused the pod: {_detail(pod['status'])}"
    if (error := _pull_error(pod, events)) and error.is_final:
        return _why_not_pulled(pod, error)
    return "" if is_running(pod) else _why_disrupted(pod)


def _why_disrupted(pod: Json) -> str:
    disruption = condition(pod, "DisruptionTarget")
    if pod["status"].get("reason") == "Evicted":
        return f"The pod was evicted: {_detail(pod['status'])}"
    if disruption.get("status") == "True":
        return f"The pod was evicted: {_detail(disruption)}"
    return "The pod was deleted." if is_being_deleted(pod) else ""


def _why_exited(terminated: Json) -> str:
    reason, exit_code = terminated.get("reason"), terminated["exitCode"]
    if exit_code == 0:  # First: the reason may be "OOMKilled" for a kernel that died long before.
        return "JupyterLab was shut down."
    if reason == "OOMKilled":
        return "The session used more memory than its limit, and was killed."
    if reason in _UNWITNESSED_ENDS:
        return "The node lost the session, most likely by restarting."
    if reason in _FAILED_STARTS:
        return _why_not_started(terminated)
    if exit_code == _COMMAND_NOT_FOUND:  # The supervisor may have left word of what is missing.
        return _detail(terminated) if terminated.get("message") else "The image has no `jupyter` command."
    if exit_code == _KILLED:  # The container runtime can miss the kernel's notice.
        return "JupyterLab was killed, most likely because the session used more memory than its limit."
    return f"JupyterLab exited with code {exit_code}."


def _why_not_started(terminated: Json) -> str:
    for program, user in (("python3", "JupyterLab"), ("sh", "a job")):
        if f'"{program}": executable file not found' in _detail(terminated):
            return f"The image has no `{program}`, which {user} needs."
    return f"The image could not be started: {_detail(terminated)}"


def _why_waiting(pod: Json, events: list[Json]) -> str:
    if (obstacle := binding.obstacle(pod)) is not Obstacle.NONE:
        refusal = f"The cluster cannot schedule the pod yet: {_detail(condition(pod, 'PodScheduled'))}"
        return _OBSTACLE_SENTENCES.get(obstacle, refusal)
    if error := _pull_error(pod, events):
        return _why_not_pulled(pod, error)
    waiting = _state(pod, "waiting")
    if waiting.get("message") and not pull_errors.of(_container(pod), events):
        return f"The container cannot be created yet: {_detail(waiting)}"
    # To the pod's own status, a slow pull and a volume that will not mount look the same.
    latest = events[-1] if events else {}
    sentence = _EVENT_SENTENCES.get(latest.get("reason", ""), "Creating the container.")
    if '"vol-' in _detail(latest):
        sentence = sentence.replace("the workspace volume", "a volume")
    return sentence.format(_detail(latest))


def _event_order(event: Json) -> tuple[str, str]:
    # Timestamps are whole seconds. An event's name ends in the nanosecond at which it first happened.
    return event.get("lastTimestamp") or "", event["metadata"]["name"]


def _detail(source: Json) -> str:
    """Kubernetes' own words, as the end of a sentence."""
    words = str(source.get("message") or source.get("reason") or "no reason was given")
    return " ".join(words.replace("\0", "").split()).rstrip(".") + "."
