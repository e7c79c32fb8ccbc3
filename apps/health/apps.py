from django.apps import AppConfig
from django.db.models.signals import post_save


class HealthConfig(AppConfig):
    name = "apps.health"

    def ready(self) -> None:
        from apps.health.services import watches  # It needs the models.

        # The fleet finds the cards, and may not import this app.
        post_save.connect(watches.watch_new_card, sender="fleet.Device")
