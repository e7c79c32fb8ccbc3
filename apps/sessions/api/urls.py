from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from apps.fleet.api.internal import CLUSTER_PATTERN
from apps.sessions.api import gateway, jobs, samples, sharing, sweeps, views

router = SimpleRouter(trailing_slash=False)
router.register("sessions", views.SessionViewSet)
router.register("session-shares", sharing.SessionShareViewSet)
router.register("jobs", jobs.JobViewSet)
router.register("sweeps", sweeps.SweepViewSet)

urlpatterns = [*router.urls, path("capacity", views.capacity, name="capacity")]

_gateway_urls = [
    path("changes", gateway.ChangesView.as_view(), name="changes"),
    path("enter", gateway.EnterView.as_view(), name="enter"),
    path("port", gateway.PortView.as_view(), name="port"),
    path("program", gateway.ProgramView.as_view(), name="program"),
    path("ssh", gateway.SshView.as_view(), name="ssh"),
    path("ssh-ended", gateway.SshEndedView.as_view(), name="ssh_ended"),
    path("wish", gateway.WishView.as_view(), name="wish"),
]
root_urlpatterns = [
    re_path(f"^internal/gateway/{CLUSTER_PATTERN}/", include((_gateway_urls, "gateway"))),
    re_path(f"^internal/agent/{CLUSTER_PATTERN}/samples$", samples.SamplesView.as_view(), name="agent_samples"),
]
