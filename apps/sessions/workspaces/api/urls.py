from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from apps.fleet.api.internal import CLUSTER_PATTERN
from apps.sessions.workspaces.api import files, volumes

router = SimpleRouter(trailing_slash=False)
router.register("volumes", volumes.VolumeViewSet)

urlpatterns = router.urls

_gateway_urls = [
    path("check-files", files.CheckView.as_view(), name="check"),
    path("open-files", files.OpenView.as_view(), name="open"),
]
root_urlpatterns = [re_path(f"^internal/gateway/{CLUSTER_PATTERN}/", include((_gateway_urls, "gateway_files")))]
