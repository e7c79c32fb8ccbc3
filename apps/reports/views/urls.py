from django.urls import path, re_path

from apps.reports.views import credit, spending
from apps.reports.views.question import ME, SITE, SUBJECT_PATTERN

urlpatterns = [
    path("wallet/", credit.wallet, name="wallet"),
    path("manage/<id:pk>/credits/budget/", credit.budget, name="set_budget"),
    path("reports/", spending.report, {"pk": ME}, name="my_reports"),
    path("manage/reports/", spending.report, {"pk": SITE}, name="site_reports"),
    path("manage/<id:pk>/reports/", spending.report, name="manage_reports"),
    re_path(rf"^reports/{SUBJECT_PATTERN}/bill\.csv$", spending.bill, name="export_bill"),
    re_path(rf"^reports/{SUBJECT_PATTERN}/summary\.csv$", spending.summary, name="export_summary"),
]
