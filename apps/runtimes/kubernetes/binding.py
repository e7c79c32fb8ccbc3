"""Why a pod has no node yet. Its `PodScheduled` condition is false for several causes, and only one is a refusal."""

import re
from enum import Enum, auto

from apps.runtimes.kubernetes.objects import Json, condition

# HAMi binds one pod to a node at a time and turns the others away, which kube-scheduler then tries again.
_NODE_LOCK = re.compile(r"node \S+ (has been|is) locked|node ?lock", re.IGNORECASE)
_CLAIM = re.compile(r'unbound immediate PersistentVolumeClaims|persistentvolumeclaim "[^"]+" not found|"VolumeBinding"')


class Obstacle(Enum):
    NONE = auto()  # It has a node.
    UNTRIED = auto()
    GATED = auto()  # Something else, such as a queue, keeps it from the scheduler.
    CLAIM = auto()
    NODE_LOCK = auto()
    SCHEDULER_ERROR = auto()
    UNSCHEDULABLE = auto()


def obstacle(pod: Json) -> Obstacle:
    if pod["spec"].get("nodeName"):
        return Obstacle.NONE
    scheduled = condition(pod, "PodScheduled")
    reason, message = scheduled.get("reason"), scheduled.get("message", "")
    if scheduled.get("status") != "False":
        return Obstacle.UNTRIED
    if reason == "SchedulingGated":
        return Obstacle.GATED
    if _NODE_LOCK.search(message):
        return Obstacle.NODE_LOCK
    if _CLAIM.search(message):
        return Obstacle.CLAIM
    return Obstacle.SCHEDULER_ERROR if reason == "SchedulerError" else Obstacle.UNSCHEDULABLE
