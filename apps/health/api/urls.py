from django.urls import re_path
from rest_framework.routers import SimpleRouter

from apps.fleet.api.internal import CLUSTER_PATTERN
from apps.health.api import agent, views

router = SimpleRouter(trailing_slash=False)
router.register("devices", views.DeviceViewSet)
router.register("faults", views.FaultViewSet)

urlpatterns = router.urls
root_urlpatterns = [
    re_path(f"^internal/agent/{CLUSTER_PATTERN}/health$", agent.HealthView.as_view(), name="agent_health")
]
