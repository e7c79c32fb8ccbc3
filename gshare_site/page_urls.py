from django.urls import include, path, register_converter
from django.urls.converters import StringConverter

from apps.accounts import views as accounts
from apps.core.ids import ID_PATTERN
from apps.metric_delivery.views import deliveries
from apps.reaper import views as reaper
from apps.sessions.views import home, jobs, new, remote, resize, session
from apps.tenant_metrics.views import data_source, team


class IdConverter(StringConverter):
    regex = ID_PATTERN


register_converter(IdConverter, "id")

urlpatterns = [
    path("", home.home, name="home"),
    path("sessions/new/", new.new_session, name="new_session"),
    path("sessions/<id:pk>/", session.detail, name="session"),
    path("sessions/<id:pk>/connect/", session.connect, name="connect_session"),
    path("sessions/<id:pk>/jobs/new/", jobs.new_job, name="new_job"),
    path("sessions/<id:pk>/keep-running/", reaper.keep_running, name="keep_session_running"),
    path("sessions/<id:pk>/log/", session.log, name="session_log"),
    path("sessions/<id:pk>/pause/", session.pause, name="pause_session"),
    path("sessions/<id:pk>/resize/", resize.resize, name="resize_session"),
    path("sessions/<id:pk>/restart/", session.restart, name="restart_session"),
    path("sessions/<id:pk>/resume/", session.resume, name="resume_session"),
    path("sessions/<id:pk>/ssh-and-ports/", remote.ssh_and_ports, name="ssh_and_ports"),
    path("sessions/<id:pk>/terminate/", session.terminate, name="terminate_session"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/<id:pk>/", jobs.detail, name="job"),
    path("jobs/<id:pk>/cancel/", jobs.cancel, name="cancel_job"),
    path("jobs/<id:pk>/log/", jobs.download_log, name="download_job_log"),
    path("teams/", team.teams, name="teams"),
    path("teams/<id:pk>/", team.usage, name="team_usage"),
    path("teams/<id:pk>/deliveries/", deliveries.deliveries, name="team_deliveries"),
    path("teams/<id:pk>/deliveries/new/", deliveries.new_delivery, name="new_delivery"),
    path("teams/<id:pk>/metric-names/", deliveries.metric_names, name="team_metric_names"),
    path("teams/deliveries/<id:pk>/edit/", deliveries.edit_delivery, name="edit_delivery"),
    path("teams/deliveries/<id:pk>/delete/", deliveries.delete_delivery, name="delete_delivery"),
    path("tokens/", accounts.tokens, name="tokens"),
    path("tokens/<id:pk>/revoke/", accounts.revoke_token, name="revoke_token"),
    path("teams/<id:pk>/data-source/", data_source.data_source, name="team_data_source"),
    path("metrics-tokens/<id:pk>/revoke/", data_source.revoke_token, name="revoke_metrics_token"),
    path("", include("apps.credits.views.urls")),
    path("", include("apps.disks.views.urls")),
    path("", include("apps.notifications.views.urls")),
    path("", include("apps.onboarding.views.urls")),
    path("", include("apps.personal.views.urls")),
    path("", include("apps.reports.views.urls")),
    path("", include("apps.storage.views.urls")),
]
