from django.urls import include, path, re_path
from rest_framework.routers import DynamicRoute, SimpleRouter

from apps.fleet.api.internal import CLUSTER_PATTERN
from apps.sessions.lessons.api import gateway, views


class ActionRouter(SimpleRouter):
    """Groups and sessions are listed and shown by their own apps."""

    routes = [route for route in SimpleRouter.routes if isinstance(route, DynamicRoute)]


router = ActionRouter(trailing_slash=False)
router.register("classes", views.ClassViewSet, basename="class")
router.register("sessions", views.StaffInvitationViewSet, basename="staff")

urlpatterns = router.urls

_gateway_urls = [
    path("desks", gateway.DesksView.as_view(), name="desks"),
    path("class-act", gateway.ActView.as_view(), name="act"),
]
root_urlpatterns = [re_path(f"^internal/gateway/{CLUSTER_PATTERN}/", include((_gateway_urls, "gateway_class")))]
