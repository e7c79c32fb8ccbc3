from apps.sessions.models.gpu import GpuColumns
from apps.sessions.models.holdings import Allocation, ConnectLink, Mount
from apps.sessions.models.jobs import Job, JobQuerySet, OutputPiece, SavedSize
from apps.sessions.models.paths import VolumePath
from apps.sessions.models.queue import LearnedDemand, Reservation, ReservationQuerySet
from apps.sessions.models.runs import Run, RunQuerySet, UpcomingStop
from apps.sessions.models.sessions import Event, Session, SessionQuerySet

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
    "ReservationQuerySet",
    "Run",
    "RunQuerySet",
    "SavedSize",
    "Session",
    "SessionQuerySet",
    "UpcomingStop",
    "VolumePath",
]
