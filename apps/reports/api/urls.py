from django.urls import re_path
from rest_framework.routers import SimpleRouter

from apps.reports.api import budgets, spending
from apps.reports.views.question import SUBJECT_PATTERN

router = SimpleRouter(trailing_slash=False)
router.register("budgets", budgets.BudgetViewSet)

urlpatterns = [
    *router.urls,
    re_path(f"^reports/{SUBJECT_PATTERN}$", spending.report, name="report"),
    re_path(f"^reports/{SUBJECT_PATTERN}/bill$", spending.bill, name="report-bill"),
    re_path(f"^reports/{SUBJECT_PATTERN}/summary$", spending.summary, name="report-summary"),
]
