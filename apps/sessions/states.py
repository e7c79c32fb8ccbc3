from django.db import models


class State(models.TextChoices):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    PAUSING = "pausing"
    PAUSED = "paused"
    FAILED = "failed"
    TERMINATING = "terminating"
    TERMINATED = "terminated"


ACTIVE_STATES = {State.QUEUED, State.STARTING, State.RUNNING}
RESTING_STATES = {State.PAUSED, State.FAILED}
ENDED_STATES = {State.TERMINATING, State.TERMINATED}
STILL_STATES = {*RESTING_STATES, State.TERMINATED}  # Nothing more happens unless someone asks.

NEXT_STATES = {
    State.QUEUED: {State.STARTING, State.PAUSED, State.FAILED, State.TERMINATING},
    # A restart that cannot keep its card goes back to the queue; one that is refused pauses.
    State.STARTING: {State.RUNNING, State.PAUSING, State.QUEUED, State.PAUSED, State.TERMINATING},
    State.RUNNING: {State.PAUSING, State.STARTING, State.TERMINATING},
    State.PAUSING: {State.PAUSED, State.FAILED, State.TERMINATING},
    State.PAUSED: {State.QUEUED, State.TERMINATING},
    State.FAILED: {State.QUEUED, State.TERMINATING},
    State.TERMINATING: {State.TERMINATED},
    State.TERMINATED: {State.PAUSED},  # Restored, while its files are still kept.
}


class RunPhase(models.TextChoices):
    """A run only moves down this list."""

    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    LOST = "lost"  # Its node is dead. The bill is settled, but card and workspace stay locked.
    ENDED = "ended"


class StopCause(models.TextChoices):
    REQUESTED = "requested"
    CREDIT = "credit"
    BUDGET = "budget"
    MAX_RUNTIME = "max_runtime"
    ADMIN = "admin"
    NO_ACCESS = "no_access"
    VOLUME_LOST = "volume_lost"
    FAULT = "fault"
    DRAIN = "drain"
    DRAIN_TERMINATE = "drain_terminate"
    UNSCHEDULABLE = "unschedulable"
    DEVICE_FAULT = "device_fault"
    IDLE = "idle"
    GPU_UNUSED = "gpu_unused", "GPU unused"
    OVER_LIMIT = "over_limit", "Over its size"
    FINISHED = "finished"  # A job's command ended by itself.


# After these, a session goes back into the queue by itself.
MOVING_CAUSES = {StopCause.DRAIN, StopCause.UNSCHEDULABLE, StopCause.DEVICE_FAULT}


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"  # With an exit code other than 0, or with none if it could not start.
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # By a drain, a fault or a limit.


UNFINISHED_JOB_STATES = {JobState.QUEUED, JobState.RUNNING}
