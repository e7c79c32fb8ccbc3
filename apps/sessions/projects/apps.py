from django.apps import AppConfig


class ProjectsConfig(AppConfig):
    name = "apps.sessions.projects"
    verbose_name = "Jobs' projects"
