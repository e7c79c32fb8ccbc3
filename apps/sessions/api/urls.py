from django.urls import path
from rest_framework.routers import SimpleRouter

from apps.sessions.api import jobs, views

router = SimpleRouter(trailing_slash=False)
router.register("sessions", views.SessionViewSet)
router.register("jobs", jobs.JobViewSet)

urlpatterns = [*router.urls, path("capacity", views.capacity, name="capacity")]
