from apps.sessions.models.access import (
    ConnectLink,
    OriginPort,
    SessionShare,
    SessionShareQuerySet,
    Visit,
    VisitQuerySet,
)
from apps.sessions.models.gpu import GpuColumns
from apps.sessions.models.jobs import Job, JobQuerySet, OutputPiece, SavedSize
from apps.sessions.models.queue import LearnedDemand, Reservation
from apps.sessions.models.runs import Allocation, Mount, Run, RunQuerySet, UpcomingStop
from apps.sessions.models.sessions import Event, Session, SessionQuerySet, VolumePath
from apps.sessions.models.sweeps import Dependency, Sweep

__all__ = [
    "Allocation",
    "ConnectLink",
    "Dependency",
    "Event",
    "GpuColumns",
    "Job",
    "JobQuerySet",
    "LearnedDemand",
    "Mount",
    "OriginPort",
    "OutputPiece",
    "Reservation",
    "Run",
    "RunQuerySet",
    "SavedSize",
    "Session",
    "SessionQuerySet",
    "SessionShare",
    "SessionShareQuerySet",
    "Sweep",
    "UpcomingStop",
    "Visit",
    "VisitQuerySet",
    "VolumePath",
]
