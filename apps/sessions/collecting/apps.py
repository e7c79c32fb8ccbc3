from django.apps import AppConfig


class CollectingConfig(AppConfig):
    name = "apps.sessions.collecting"
    verbose_name = "Collected work"
