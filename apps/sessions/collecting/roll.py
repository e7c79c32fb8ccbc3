"""Whom a collection is about, and whose session it may read. Nothing is written."""

from typing import NamedTuple

from apps.accounts.models import Role, User
from apps.sessions.collecting.models import Collection, Outcome
from apps.sessions.models import Session
from apps.sessions.session_templates.models import TemplateSession
from apps.sessions.states import State


class NoSource(NamedTuple):
    outcome: Outcome
    note: str = ""


def sources(collection: Collection, only: User | None = None) -> dict[User, Session | NoSource]:
    """Every member, and each lead who has tried the template."""
    links = TemplateSession.objects.filter(template=collection.template_id or "")
    memberships = collection.group.memberships.select_related("user")
    if only:
        links, memberships = links.filter(user=only), memberships.filter(user=only)
    sessions = {link.user_id: link.session for link in links.select_related("session")}
    agreed = set(links.collectable().values_list("user", flat=True))
    return {
        row.user: _source(collection, sessions.get(row.user_id), has_agreed=row.user_id in agreed)
        for row in memberships
        if only or row.role == Role.MEMBER or row.user_id in sessions
    }


def source_for(collection: Collection, user: User) -> Session | NoSource:
    source = sources(collection, user).get(user, NoSource(Outcome.NOT_AGREED, "No longer in the group."))
    if isinstance(source, Session) and not source.has_files:
        return NoSource(Outcome.NO_FOLDER, "The session has never run.")
    return source


def _source(collection: Collection, session: Session | None, *, has_agreed: bool) -> Session | NoSource:
    if collection.template is None:
        return NoSource(Outcome.NOT_AGREED, "The template was deleted.")
    if session is None:
        return NoSource(Outcome.NO_SESSION)
    if not collection.template.staff_may_collect:
        return NoSource(Outcome.NOT_AGREED, "The template no longer lets staff collect.")
    if not has_agreed:
        return NoSource(Outcome.NOT_AGREED, "Nothing is collected until the student goes on from the template's link.")
    if session.state == State.TERMINATED and not session.can_restore and session.has_files:
        return NoSource(Outcome.ERASED, "The session was terminated, and its files are no longer kept.")
    return session
