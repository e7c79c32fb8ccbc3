from django.urls import path

from apps.audit import views as audit
from apps.reports.views import live, usage

urlpatterns = [
    path("sessions/<id:pk>/live/", live.session_live, name="session_live"),
    path("sessions/<id:pk>/usage/", usage.session_usage, name="session_usage"),
    path("manage/audit-log/", audit.audit_log, name="site_audit_log"),
    path("manage/audit-log.csv", audit.download, name="export_site_audit_log"),
    path("manage/<id:pk>/audit-log/", audit.audit_log, name="manage_audit_log"),
    path("manage/<id:pk>/audit-log.csv", audit.download, name="export_audit_log"),
]
