from django.apps import AppConfig


class PeopleConfig(AppConfig):
    name = "apps.people"
    label = "onboarding"  # Its tables, its migrations and every backup have this name.
    verbose_name = "Invitations and imports"

    def ready(self) -> None:
        from apps.credits.services.delegation import taken_back
        from apps.people.services.imported_credit import forget_taken_back

        taken_back.connect(forget_taken_back)
