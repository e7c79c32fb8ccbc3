"""What students and staff are told about a collection."""

from collections.abc import Sequence

from django.urls import reverse

from apps.accounts.models import Role, User
from apps.core.amounts import format_size
from apps.core.wording import counted, format_moment
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all
from apps.sessions.collecting.models import WITH_FILES, Collection, Outcome, Submission


def tell_of_time(collection: Collection) -> None:
    title = f"“{collection}” will be collected at {format_moment(collection.due_at, collection.group.zone)}"
    body = (
        f"The leads of {collection.group} get a copy of ~/{collection} from your session of "
        f"“{collection.template_name}”, whether or not it runs. Save your work there, and open the template's link "
        "if you have not done so yet."
    )
    _tell(_people(collection, Role.MEMBER), title, body, reverse("my_collected_work"))


def tell_of_cancellation(collection: Collection) -> None:
    title = f"“{collection}” will not be collected at {format_moment(collection.due_at, collection.group.zone)}"
    _tell(_people(collection, Role.MEMBER), title, f"{collection.group} called it off.", reverse("my_collected_work"))


def tell_of_outcomes(submissions: Sequence[Submission]) -> None:
    notify_all([_outcome(submission) for submission in submissions])


def tell_staff(collection: Collection) -> None:
    counts = collection.outcomes()
    with_files = sum(counts[outcome] for outcome in WITH_FILES)
    title = f"“{collection}” is collected from {with_files} of {counts.total()} in {collection.group}"
    tally = " ".join(f"{outcome.label}: {counts[outcome]}." for outcome in Outcome if counts[outcome])
    body = (
        f"{tally} Download it before {format_moment(collection.kept_until, collection.group.zone)}, when it is erased."
    )
    _tell(_people(collection, Role.GROUP_ADMIN), title, body, collection.get_absolute_url())


def _outcome(submission: Submission) -> Notification:
    collection = submission.collection
    if submission.taken_at and submission.file_count:
        title = f"{collection.group} collected “{collection}” from your session"
        amount = f"{counted(submission.file_count, 'file')} ({format_size(submission.size_bytes)})"
        body = f"Its leads have a copy of {amount}, from {format_moment(submission.taken_at, collection.group.zone)}."
    else:
        title, body = (
            f"{collection.group} got nothing of yours for “{collection}”",
            f"{submission.get_outcome_display()}.",
        )
    path = submission.get_absolute_url()
    return Notification(
        user=submission.user, topic=Topic.STORAGE, title=title, body=f"{body} {submission.note}", path=path
    )


def _people(collection: Collection, role: Role) -> list[User]:
    return list(
        User.objects.filter(is_active=True, pk__in=collection.group.memberships.filter(role=role).values("user"))
    )


def _tell(people: list[User], title: str, body: str, path: str) -> None:
    notify_all([Notification(user=user, topic=Topic.STORAGE, title=title, body=body, path=path) for user in people])
