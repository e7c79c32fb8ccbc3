from apps.sessions.projects.models.projects import Piece, Project

__all__ = ["Piece", "Project"]
