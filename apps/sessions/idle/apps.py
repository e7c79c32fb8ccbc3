from django.apps import AppConfig


class IdleConfig(AppConfig):
    name = "apps.sessions.idle"
    label = "reaper"  # Its tables, its migrations and every backup have this name.
    verbose_name = "Idle sessions"
