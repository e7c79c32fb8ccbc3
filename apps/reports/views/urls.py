from django.urls import path, re_path

from apps.audit import views as audit
from apps.reports.views import live, spending, usage
from apps.reports.views.question import ME, SITE, SUBJECT_PATTERN

urlpatterns = [
    path("sessions/<id:pk>/live/", live.session_live, name="session_live"),
    path("sessions/<id:pk>/usage/", usage.session_usage, name="session_usage"),
    path("reports/", spending.report, {"pk": ME}, name="my_reports"),
    path("manage/reports/", spending.report, {"pk": SITE}, name="site_reports"),
    path("manage/<id:pk>/reports/", spending.report, name="manage_reports"),
    re_path(rf"^reports/{SUBJECT_PATTERN}/bill\.csv$", spending.bill, name="export_bill"),
    re_path(rf"^reports/{SUBJECT_PATTERN}/summary\.csv$", spending.summary, name="export_summary"),
    path("manage/audit-log/", audit.audit_log, name="site_audit_log"),
    path("manage/audit-log.csv", audit.download, name="export_site_audit_log"),
    path("manage/<id:pk>/audit-log/", audit.audit_log, name="manage_audit_log"),
    path("manage/<id:pk>/audit-log.csv", audit.download, name="export_audit_log"),
]
