from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from gshare_site import folder_lock


class BrokerCommand(ServiceCommand):
    """A process that is joined to the others by Redis, and outlasts an outage of either store."""

    needs_migrated_database = False

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not settings.REDIS_URL:
            raise CommandError(
                "Set REDIS_URL, which joins web, worker and beat. `gshare up` runs all three without it."
            )
        with folder_lock.for_one_part():
            return super().execute(*args, **options)
