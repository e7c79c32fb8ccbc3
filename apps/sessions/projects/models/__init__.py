from apps.sessions.projects.models.caches import Holding, RunFolders
from apps.sessions.projects.models.jobs import JobFiles, Setup
from apps.sessions.projects.models.projects import Piece, Project

__all__ = ["Holding", "JobFiles", "Piece", "Project", "RunFolders", "Setup"]
