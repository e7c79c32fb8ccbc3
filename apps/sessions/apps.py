from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "apps.sessions"
    label = "gpu_sessions"  # Django's own sessions app has the obvious one.
    verbose_name = "Sessions"
