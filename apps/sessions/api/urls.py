from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from apps.fleet.api.internal import CLUSTER_PATTERN
from apps.sessions.api import jobs, samples, views
from apps.sessions.views import gate

router = SimpleRouter(trailing_slash=False)
router.register("sessions", views.SessionViewSet)
router.register("jobs", jobs.JobViewSet)

urlpatterns = [*router.urls, path("capacity", views.capacity, name="capacity")]
root_urlpatterns = [
    path("internal/gate/<slug:run_id>", gate.decide, name="gate"),
    re_path(f"^internal/agent/{CLUSTER_PATTERN}/samples$", samples.SamplesView.as_view(), name="agent_samples"),
]
