from django.urls import path

from apps.sessions.views import home, jobs, new, opening, ports, session, session_forms, sharing

urlpatterns = [
    path("", home.home, name="home"),
    path("open/", opening.open_address, name="open_address"),
    path("sessions/new/", new.new_session, name="new_session"),
    path("sessions/<id:pk>/", session.detail, name="session"),
    path("sessions/<id:pk>/connect/", opening.connect, name="connect_session"),
    path("sessions/<id:pk>/disk/", session_forms.grow, name="grow_workspace"),
    path("sessions/<id:pk>/jobs/new/", jobs.new_job, name="new_job"),
    path("sessions/<id:pk>/keep-running/", session.keep_running, name="keep_session_running"),
    path("sessions/<id:pk>/live/", session.live, name="session_live"),
    path("sessions/<id:pk>/log/", session.log, name="session_log"),
    path("sessions/<id:pk>/pause/", session.pause, name="pause_session"),
    path("sessions/<id:pk>/resize/", session_forms.resize, name="resize_session"),
    path("sessions/<id:pk>/restart/", session.restart, name="restart_session"),
    path("sessions/<id:pk>/restore/", session.restore, name="restore_session"),
    path("sessions/<id:pk>/resume/", session.resume, name="resume_session"),
    path("sessions/<id:pk>/sharing/", sharing.share, name="share_session"),
    path("sessions/<id:pk>/ssh-and-ports/", ports.of_session, name="ssh_and_ports"),
    path("sessions/<id:pk>/terminate/", session.terminate, name="terminate_session"),
    path("sessions/<id:pk>/usage/", session.charts, name="session_usage"),
    path("sessions/<id:pk>/volumes/", session_forms.choose_volumes, name="session_volumes"),
    path("session-shares/<id:pk>/delete/", sharing.unshare, name="unshare_session"),
    path("session-shares/<id:pk>/open/", ports.open_shared, name="open_shared_port"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/<id:pk>/", jobs.detail, name="job"),
    path("jobs/<id:pk>/cancel/", jobs.cancel, name="cancel_job"),
    path("jobs/<id:pk>/log/", jobs.download_log, name="download_job_log"),
    path("jobs/<id:pk>/ssh-and-ports/", ports.of_job, name="job_ssh_and_ports"),
]
