from django.db import models


class State(models.TextChoices):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    PARKING = "parking"
    PARKED = "parked"
    RESUMING = "resuming"  # From `parked`: it waits for its cards, and then moves back onto them.
    PAUSING = "pausing"
    PAUSED = "paused"
    FAILED = "failed"
    TERMINATING = "terminating"
    TERMINATED = "terminated"


PARKING_STATES = {State.PARKING, State.PARKED, State.RESUMING}
OPEN_STATES = {State.RUNNING, *PARKING_STATES}  # Its processes run, and people can enter it.
ACTIVE_STATES = {State.QUEUED, State.STARTING, *OPEN_STATES}
RESTING_STATES = {State.PAUSED, State.FAILED}
ENDED_STATES = {State.TERMINATING, State.TERMINATED}
STILL_STATES = {*RESTING_STATES, State.TERMINATED}  # Nothing more happens unless someone asks.

NEXT_STATES = {
    State.QUEUED: {State.STARTING, State.PAUSED, State.FAILED, State.TERMINATING},
    # A restart that cannot keep its card goes back to the queue; one that is refused pauses.
    State.STARTING: {State.RUNNING, State.PAUSING, State.QUEUED, State.PAUSED, State.TERMINATING},
    State.RUNNING: {State.PARKING, State.PAUSING, State.STARTING, State.TERMINATING},
    State.PARKING: {State.PARKED, State.RUNNING, State.PAUSING, State.TERMINATING},
    State.PARKED: {State.RESUMING, State.PAUSING, State.TERMINATING},
    State.RESUMING: {State.RUNNING, State.PARKED, State.PAUSING, State.TERMINATING},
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


class ParkingStep(models.TextChoices):
    """Where a running run is between two stretches on its cards. It has no step while it is on them."""

    PREPARING = "preparing"  # Host memory is being reserved. The driver has not been asked anything.
    PARKING = "parking"
    PARKED = "parked"  # The only step in which it has no cards.
    RESTORING = "restoring"


class ParkCause(models.TextChoices):
    REQUESTED = "requested"
    IDLE = "idle"
    GPU_UNUSED = "gpu_unused", "GPU unused"
    YIELD = "yield"  # Somebody else has the right to its cards.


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
    PARKED_TOO_LONG = "parked_too_long"
    PARKING_FAILED = "parking_failed"  # On the way off its cards, or back.
    PREEMPTED = "preempted"  # Spot work had to yield, and could not stay parked.
    BOOKING = "booking"
    HOST_NEEDED = "host_needed"  # Queued work needed the CPUs or memory of a parked run.
    FINISHED = "finished"  # A job's command ended by itself.


# After these, a session goes back into the queue by itself.
MOVING_CAUSES = {
    *(StopCause.DRAIN, StopCause.UNSCHEDULABLE, StopCause.DEVICE_FAULT),
    *(StopCause.PREEMPTED, StopCause.BOOKING, StopCause.HOST_NEEDED),
}


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"  # With an exit code other than 0, or with none if it could not start.
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # By a drain, a fault or a limit.


UNFINISHED_JOB_STATES = {JobState.QUEUED, JobState.RUNNING}

JOB_NEWS = {
    JobState.SUCCEEDED: "succeeded",
    JobState.FAILED: "failed",
    JobState.CANCELLED: "was cancelled",
    JobState.INTERRUPTED: "was interrupted",
}
