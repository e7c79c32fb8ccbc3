from django.urls import path

from apps.reports.views import live, usage

urlpatterns = [
    path("sessions/<id:pk>/live/", live.session_live, name="session_live"),
    path("sessions/<id:pk>/usage/", usage.session_usage, name="session_usage"),
]
