from django.urls import path

from apps.audit.views import entries

urlpatterns = [
    path("manage/audit-log/", entries.audit_log, name="site_audit_log"),
    path("manage/audit-log.csv", entries.download, name="export_site_audit_log"),
    path("manage/<id:pk>/audit-log/", entries.audit_log, name="manage_audit_log"),
    path("manage/<id:pk>/audit-log.csv", entries.download, name="export_audit_log"),
]
