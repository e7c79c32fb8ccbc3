"""Asking for a collection, beginning and finishing it, and erasing it. Locks: the fleet, a collection, a submission."""

from datetime import datetime, timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.audit import services as audit
from apps.core.disk_room import MIB
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.tasks import for_each, nudge
from apps.core.wording import format_moment
from apps.fleet.services.inventory import lock_fleet
from apps.sessions.bookings.times import in_utc
from apps.sessions.collecting import roll
from apps.sessions.collecting.limits import MAX_AHEAD, MAX_COLLECTIONS_PER_GROUP, MAX_FOLDER_DEPTH
from apps.sessions.collecting.models import Collection, Outcome, Submission, groups_taught_by
from apps.sessions.collecting.services import news
from apps.sessions.session_templates.models import SessionTemplate

REMINDER = timedelta(days=1)
_JUST_NOW = timedelta(minutes=2)  # A form takes minutes only, and takes a while to send.
_ERASED_AT_ONCE = 500


class NotCollectable(Refusal):
    code = "not_collectable"


class WrongState(Refusal):
    code = "wrong_state"


def is_staff(user: User, group: Group) -> bool:
    return groups_taught_by(user).filter(group=group).exists()


def check_is_staff(user: User, group: Group) -> None:
    if not is_staff(user, group):
        raise Forbidden(f"Only the leads of {group} can collect its work, or see what was collected.")


@transaction.atomic
def collect(template: SessionTemplate, folder: str, *, due_at: datetime | None = None, actor: User) -> Collection:
    """Now, or at `due_at`. A time without an offset is on the group's clock."""
    check_is_staff(actor, template.group)
    lock_fleet()  # Under which the end of term is set.
    group = Group.objects.get(pk=template.group_id)
    if not template.staff_may_collect:
        raise NotCollectable(f"“{template}” does not tell its students that staff may collect. Turn that on first.")
    folder, due_at = _clean_folder(folder), _clean_time(due_at, group)
    if Collection.objects.kept().filter(group=group).count() >= MAX_COLLECTIONS_PER_GROUP:
        raise LimitReached(f"A group can keep {MAX_COLLECTIONS_PER_GROUP} collections. Delete one first.")
    if room_left(group) < MIB:
        most = settings.COLLECTED_MIB_PER_GROUP
        raise LimitReached(f"The collected work of {group} fills its {most:,} MiB. Download and delete a collection.")
    collection = Collection(group=group, template=template, template_name=template.name, folder=folder)
    collection.created_by = actor
    _set_time(collection, due_at)
    audit.create(collection, actor=actor)
    _announce_or_begin(collection)
    return collection


@transaction.atomic
def move(collection: Collection, due_at: datetime | None, *, actor: User) -> None:
    """To another time or, with None, to now."""
    check_is_staff(actor, collection.group)
    lock_fleet()
    if (current := lock(collection)) is None or current.began_at:
        raise WrongState(f"“{collection}” has been collected or deleted, so its time cannot change.")
    before = current.due_at
    _set_time(current, _clean_time(due_at, current.group))
    if current.due_at != before:
        current.save(update_fields=["due_at", "needs_reminder", "kept_until"])
        audit.record(
            "collection.update", current, actor=actor, before={"due_at": before}, after={"due_at": current.due_at}
        )
        _announce_or_begin(current)


@transaction.atomic
def try_again(collection: Collection, *, actor: User) -> int:
    """For those whose folder could not be read. Return how many they are."""
    check_is_staff(actor, collection.group)
    now, unread = timezone.now(), collection.submissions.filter(outcome=Outcome.UNREADABLE)
    if not (count := lock(collection) and unread.update(outcome=Outcome.WAITING, try_at=now, trying_since=now)):
        raise WrongState("There is no folder that gShare has given up on.")
    Collection.objects.filter(pk=collection.pk).update(finished_at=None)
    audit.record("collection.retry", collection, actor=actor, after={"people": count})
    nudge("take_submission")
    return count


@transaction.atomic
def delete(collection: Collection, *, actor: User) -> None:
    """It is out of reach at once, and the sweep erases it. One that has not begun is called off."""
    check_is_staff(actor, collection.group)
    if current := lock(collection):
        current.kept_until = timezone.now()
        current.save(update_fields=["kept_until"])
        audit.record("collection.delete", current, actor=actor)
        if current.began_at is None:
            news.tell_of_cancellation(current)


def sweep() -> None:
    now, scheduled = timezone.now(), Collection.objects.scheduled()
    for_each(scheduled.filter(due_at__lte=now).values_list("pk", flat=True), _begin_if_due)
    for_each(scheduled.filter(needs_reminder=True, due_at__lte=now + REMINDER).values_list("pk", flat=True), _remind)


def erase_expired() -> None:
    """A person at a time, so that no transaction is long."""
    expired = Collection.objects.filter(kept_until__lte=timezone.now())
    submissions = Submission.objects.filter(collection__in=expired).values_list("pk", flat=True)
    for_each(submissions[:_ERASED_AT_ONCE], _erase)
    expired.filter(submissions=None).delete()


def room_left(group: Group) -> int:
    return max(0, settings.COLLECTED_MIB_PER_GROUP * MIB - stored_bytes(group))


def stored_bytes(group: Group) -> int:
    kept = Submission.objects.filter(collection__in=Collection.objects.kept().filter(group=group))
    return int(kept.aggregate(total=Sum("stored_bytes", default=0))["total"])


def lock(collection: Collection) -> Collection | None:
    """None if it has been deleted."""
    return Collection.objects.kept().locked().filter(pk=collection.pk).first()


def finish_if_done(collection: Collection) -> None:
    """The caller holds its lock."""
    if not collection.submissions.waiting().exists():
        collection.finished_at = timezone.now()
        collection.save(update_fields=["finished_at"])
        news.tell_staff(collection)


def _clean_folder(typed: str) -> str:
    names = [name for name in typed.strip().removeprefix("~").split("/") if name not in ("", ".")]
    if typed.strip().startswith("/"):
        problem = "Give it from the home folder on, such as homework/week-1."
    elif not names:
        problem = "Name a folder in the home folder. The home folder itself also holds people's keys and settings."
    elif any(name.startswith(".") for name in names):
        problem = "No part of it can begin with a dot. Hidden folders hold people's keys and settings."
    elif names[0] == "volumes":
        problem = "Volumes are not collected. Name a folder of the session's own."
    elif "\\" in typed or not all(name.isprintable() for name in names):
        problem = "Use / between folders, and no control characters."
    elif len(names) > MAX_FOLDER_DEPTH:
        problem = f"It can be {MAX_FOLDER_DEPTH} folders deep."
    else:
        return "/".join(names)
    raise ValidationError({"folder": problem})


def _clean_time(due_at: datetime | None, group: Group) -> datetime:
    group.check_not_archived()
    now = timezone.now()
    due_at = in_utc(due_at, group.zone, "due_at") if due_at else now
    if due_at < now - _JUST_NOW:
        raise ValidationError({"due_at": f"That is in the past. It is {format_moment(now, group.zone)} now."})
    if due_at > now + MAX_AHEAD:
        raise ValidationError({"due_at": "Give a time within a year."})
    if group.term_ends_at and due_at > group.term_ends_at:
        raise ValidationError(
            {"due_at": f"The term ends before that, at {format_moment(group.term_ends_at, group.zone)}."}
        )
    return max(due_at, now)


def _set_time(collection: Collection, due_at: datetime) -> None:
    collection.due_at, collection.kept_until = due_at, due_at + timedelta(days=settings.COLLECTED_WORK_DAYS)
    collection.needs_reminder = due_at > timezone.now() + REMINDER


def _announce_or_begin(collection: Collection) -> None:
    if collection.due_at <= timezone.now():
        _begin(collection)
    else:
        news.tell_of_time(collection)


@transaction.atomic
def _begin_if_due(collection_id: str) -> None:
    due = Collection.objects.scheduled().filter(due_at__lte=timezone.now())
    if collection := due.locked().filter(pk=collection_id).first():
        _begin(collection)


def _begin(collection: Collection) -> None:
    now = collection.began_at = timezone.now()
    collection.save(update_fields=["began_at"])
    submissions = []
    for user, source in roll.sources(collection).items():
        submissions.append(submission := Submission(collection=collection, user=user))
        if isinstance(source, roll.NoSource):
            submission.outcome, submission.note, submission.taken_at = *source, now
    Submission.objects.bulk_create(submissions)
    news.tell_of_outcomes([row for row in submissions if row.outcome != Outcome.WAITING])
    finish_if_done(collection)
    nudge("watch_collections")


@transaction.atomic
def _remind(collection_id: str) -> None:
    """This also reaches those who have joined since it was set."""
    if collection := Collection.objects.scheduled().locked().filter(pk=collection_id, needs_reminder=True).first():
        collection.needs_reminder = False
        collection.save(update_fields=["needs_reminder"])
        news.tell_of_time(collection)


def _erase(submission_id: str) -> None:
    Submission.objects.filter(pk=submission_id).delete()
