from apps.reports.api.sessions import SessionViewSet

__all__ = ["SessionViewSet"]
