from django.apps import AppConfig


class SessionTemplatesConfig(AppConfig):
    name = "apps.sessions.session_templates"
    verbose_name = "Templates"
