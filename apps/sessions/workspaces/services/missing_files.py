"""Workspaces, volumes and environments that have vanished. A start then fails, since an admin may bring them back."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.notifications.models import Notification
from apps.notifications.services import notify_super_admins
from apps.runtimes.protocol import Claim, OfferUnusable
from apps.sessions.models import Run
from apps.storage.models import Volume

REMIND_AFTER = timedelta(days=1)  # A whole class may be trying.


def expected_by(run: Run) -> tuple[str, ...]:
    """The ids of its session and of its volumes, if they have had files. A registered volume's are not ours."""
    ids = [run.session_id] if run.session.has_files else []
    if run.session.chosen_volumes or run.job_id:
        used = Volume.objects.filter(pk__in=run.mounts.values("volume")).without_caches().with_files()
        ids += used.order_by("pk").values_list("pk", flat=True)
    return tuple(ids)


@transaction.atomic
def report(run: Run, claim: Claim) -> str:
    """Tell the super_admins, and return the reason for the run's owner."""
    if volume := Volume.objects.filter(pk=claim.owner_id).first():
        what, way_on = f"The volume “{volume}” of {volume.holder}", "untick it, or make a new volume"
    else:
        what, way_on = f"The workspace of “{run.session}”", "make a new session"
    details = (
        f"{claim.handle} is not on {run.node.cluster}, so what needs it cannot start. "
        "If its disk or a copy is left, put that back under this name."
    )
    _tell_admins(f"{what} is missing", details)
    return f"{what} is missing from its storage. The admins have been told. If they cannot bring it back, {way_on}."


@transaction.atomic
def report_offer(run: Run, error: OfferUnusable) -> str:
    """As `report`, for a folder or an environment of the machine's. Only the admins are told its path."""
    if error.volume_id:
        what, way_on = f"The volume “{Volume.objects.get(pk=error.volume_id)}”", "untick it"
    else:
        what, way_on = f"The image “{run.session.image}”", "choose another image"
    details = f"What needs it cannot start on {run.node.cluster}. {error} If its disk is not mounted, mount it."
    _tell_admins(f"{what} cannot be opened", details)
    return f"{what} cannot be opened on this machine. The admins have been told. Try again later, or {way_on}."


def _tell_admins(title: str, details: str) -> None:
    if not Notification.objects.filter(body=details, created_at__gt=timezone.now() - REMIND_AFTER).exists():
        notify_super_admins(title, details)
