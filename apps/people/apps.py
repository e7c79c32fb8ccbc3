from django.apps import AppConfig


class PeopleConfig(AppConfig):
    name = "apps.people"
    label = "onboarding"  # Its tables, its migrations and every backup have this name.
    verbose_name = "Invitations and imports"
