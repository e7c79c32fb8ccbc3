from apps.sessions.models.gpu import GpuColumns
from apps.sessions.models.jobs import Job, JobQuerySet, OutputPiece, SavedSize
from apps.sessions.models.queue import LearnedDemand, Reservation
from apps.sessions.models.runs import Allocation, ConnectLink, Mount, Run, RunQuerySet, UpcomingStop
from apps.sessions.models.sessions import Event, Session, SessionQuerySet, VolumePath

__all__ = [
    "Allocation",
    "ConnectLink",
    "Event",
    "GpuColumns",
    "Job",
    "JobQuerySet",
    "LearnedDemand",
    "Mount",
    "OutputPiece",
    "Reservation",
    "Run",
    "RunQuerySet",
    "SavedSize",
    "Session",
    "SessionQuerySet",
    "UpcomingStop",
    "VolumePath",
]
