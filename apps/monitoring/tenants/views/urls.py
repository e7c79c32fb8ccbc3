from django.urls import path

from apps.monitoring.tenants.views import data_source, team

urlpatterns = [
    path("teams/", team.teams, name="teams"),
    path("teams/<id:pk>/", team.usage, name="team_usage"),
    path("teams/<id:pk>/data-source/", data_source.data_source, name="team_data_source"),
    path("metrics-tokens/<id:pk>/revoke/", data_source.revoke_token, name="revoke_metrics_token"),
]
