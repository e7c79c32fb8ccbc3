from django.apps import AppConfig


class WorkspacesConfig(AppConfig):
    name = "apps.sessions.workspaces"
    label = "disks"  # Its tables, its migrations and every backup have this name.
    verbose_name = "Disks"
