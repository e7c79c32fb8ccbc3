"""Telling the super_admins of an image of the catalogue that cannot be pulled. An own image is its owner's to mend."""

from datetime import timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.fleet.services import inventory
from apps.notifications.models import Notification
from apps.notifications.services import notify_super_admins
from apps.sessions.models import Run

QUIET_BETWEEN_NOTICES = timedelta(hours=6)


@transaction.atomic
def report(run: Run, failure: str) -> str:
    """Return what the run's owner reads."""
    image = run.session.image
    if image.owner_id is not None:
        return failure
    inventory.lock_fleet()  # Of a class that fails together, only one is the first.
    subject, path = f"{run.node.cluster} cannot pull", reverse("admin:catalog_image_change", args=[image.pk])
    lately = Notification.objects.filter(created_at__gt=timezone.now() - QUIET_BETWEEN_NOTICES)
    if not lately.filter(path=path, title__startswith=subject).exists():
        notify_super_admins(
            f"{subject} the image “{image.name}”",
            f"A session could not start on {run.node}. {failure} Check the image's reference, and that the node can "
            "reach its registry.",
            path=path,
        )
    return f"{failure} The admins have been told."
