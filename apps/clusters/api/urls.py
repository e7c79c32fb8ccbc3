from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from apps.clusters.api import operator, views
from apps.fleet.api.internal import CLUSTER_PATTERN

router = SimpleRouter(trailing_slash=False)
router.register("clusters", views.ClusterViewSet)
router.register("nodes", views.NodeViewSet)
router.register("node-pools", views.NodePoolViewSet)

urlpatterns = router.urls

_operator_urls = [
    path("settings", operator.SettingsView.as_view(), name="settings"),
    path("report", operator.ReportView.as_view(), name="report"),
    path("hints", operator.HintsView.as_view(), name="hints"),
]
root_urlpatterns = [re_path(f"^internal/operator/{CLUSTER_PATTERN}/", include((_operator_urls, "operator")))]
