"""Each person's one session from a template. The fleet lock makes two requests at once give the same one."""

from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import Forbidden, Refusal
from apps.fleet.services import inventory
from apps.scheduling.placement import Wait
from apps.sessions import admission
from apps.sessions.capacity import Fleet
from apps.sessions.lessons.services import arrivals
from apps.sessions.models import Session
from apps.sessions.orders import Size
from apps.sessions.services import lifecycle, queue, timeline
from apps.sessions.session_templates import drafts
from apps.sessions.session_templates.models import TERMS, HeldGroup, SessionTemplate, TemplateSession
from apps.sessions.states import ACTIVE_STATES, State
from apps.sessions.workspaces.services import mounts


class TermsNotSeen(Refusal):
    code = "terms_not_seen"


class NotJoined(Refusal):
    code = "not_joined"


class StillStopping(Refusal):
    code = "still_stopping"


@dataclass(frozen=True)
class Terms:
    """What a person was shown of the staff's rights."""

    staff_may_enter: bool = False
    staff_may_collect: bool = False


@transaction.atomic
def open_under(
    template: SessionTemplate, user: User, terms: Terms, *, own_variables: bool | None = None, afresh: bool = False
) -> Session:
    """The person's own act: go on under these terms, and start. `afresh` leaves a terminated session behind."""
    template = _current(template, user, user)
    theirs = TemplateSession.objects.filter(template=template, user=user)
    if afresh:
        theirs.filter(session__state=State.TERMINATED).delete()
    session = start_for(template, user, actor=user)
    _agree(theirs.get(), terms, own_variables)
    arrivals.note_owner_came(session)
    return session


@transaction.atomic
def session_for(template: SessionTemplate, user: User, *, actor: User | None) -> Session:
    """Their session, which is made paused if they have none. It costs nothing, and needs no credit."""
    template = _current(template, user, actor)
    if session := _existing(template, user, actor):
        return session
    session, _ = lifecycle.enrol(drafts.draft_for(template, user), Fleet.load(), admit=_admit_at_rest)
    _link(session, actor)
    timeline.move(session, State.PAUSED, f"Made from the template “{template}”.", actor=actor, action="pause")
    return session


@transaction.atomic
def start_for(template: SessionTemplate, user: User, *, actor: User | None) -> Session:
    """Make, restore or resume their session, or raise a refusal. The caller has checked that `actor` may.

    One that is under way, or parked, is left as it is. Nothing is agreed to on the person's behalf.
    """
    template = _current(template, user, actor)
    if (session := _existing(template, user, actor)) is None:
        fleet = Fleet.load()
        session, decision = lifecycle.enrol(drafts.draft_for(template, user), fleet, admit=admission.admit)
        _link(session, actor)
        queue.join(session, decision, fleet)
    elif session.state == State.PAUSING:
        raise StillStopping(f"“{session}” is still pausing. Try again in a few seconds.")
    elif session.state not in ACTIVE_STATES:
        lifecycle.require_no_job(session, "started")
        lifecycle.start_again(session, actor=actor, size=_catch_up(template, session, actor))
    return Session.objects.with_related().get(pk=session.pk)


def _current(template: SessionTemplate, user: User, actor: User | None) -> SessionTemplate:
    inventory.lock_fleet()
    if (current := SessionTemplate.objects.with_related().filter(pk=template.pk).first()) is None:
        raise Refusal(f"The template “{template}” has been deleted.")
    if current.owner_id not in (None, user.pk):
        raise Forbidden(f"Only its owner can open “{template}”.")
    if not user.may_work_in(current.group):
        raise Forbidden(f"Only members of {current.group} can open “{template}”.")
    # Having a session counts as agreeing to be in its group, which nobody can do for another.
    if actor != user and not user.memberships.agreed().filter(group=current.group).exists():
        raise NotJoined(f"{user} has not yet agreed to be in {current.group}. Opening the link once does that.")
    return current


def _existing(template: SessionTemplate, user: User, actor: User | None) -> Session | None:
    """Locked. A terminated one is restored while its files are kept, and otherwise forgotten."""
    if (link := TemplateSession.objects.filter(template=template, user=user).first()) is None:
        return None
    session = timeline.lock_session(link.session_id)
    if session.state == State.TERMINATING:
        raise StillStopping(f"“{session}” is still being terminated. Try again in a few seconds.")
    if session.state != State.TERMINATED:
        return session
    if not session.can_restore:
        link.delete()
        return None
    lifecycle.restore(session, actor=actor)
    return timeline.lock_session(session.pk)


def _admit_at_rest(draft: Session, _fleet: Fleet) -> Wait:
    admission.check_keepable(draft)
    return Wait("")


def _link(session: Session, actor: User | None) -> None:
    link = session.from_template
    link.has_own_variables = link.template.owner_id is not None
    link.save()
    audit.record("session.make_from_template", session, actor=actor, after={"template": str(link.template)})


def _catch_up(template: SessionTemplate, session: Session, actor: User | None) -> Size | None:
    """Give a resting session the template's later volumes, and return the size to start at if that is another."""
    link = session.from_template
    size = drafts.next_size(link, template, is_held=HeldGroup.holds(session.owner, session.group))
    if link.revision != template.revision:
        mounts.drop_forbidden(session)
        volumes = {*session.chosen_volumes, *drafts.volumes_for(template, session.owner)}
        try:
            with transaction.atomic():
                mounts.choose(timeline.lock_session(session.pk), list(volumes), actor=actor)
        except Refusal as refusal:  # Its files are on another node, say. They matter more than a new volume.
            timeline.note(session, f"It starts without its template's new volumes. {refusal.message}")
        link.revision = template.revision
        link.save(update_fields=["revision"])
    return size


def _agree(link: TemplateSession, terms: Terms, own_variables: bool | None) -> None:
    """Only to what the template asks for now, so that a term that is turned on later is always shown first."""
    template, before = link.template, Terms(link.staff_may_enter, link.staff_may_collect)
    link.staff_may_enter = template.staff_may_enter and (link.staff_may_enter or terms.staff_may_enter)
    link.staff_may_collect = template.staff_may_collect and (link.staff_may_collect or terms.staff_may_collect)
    after = Terms(link.staff_may_enter, link.staff_may_collect)
    if after != before or not link.agreed_at:
        link.agreed_at = timezone.now()
    if not link.has_seen_terms:
        asked = [term for term in TERMS if getattr(template, term)]
        raise TermsNotSeen(
            f"The staff of {template.group} may {' and '.join(TERMS[term] for term in asked)}. "
            f"To go on under these terms, use the link's button or, from a program, name {' and '.join(asked)}.",
            staff_may_enter=template.staff_may_enter,
            staff_may_collect=template.staff_may_collect,
        )
    if after != before:
        audit.record("session.accept_terms", link.session, actor=link.user, before=vars(before), after=vars(after))
    if own_variables is not None:
        link.has_own_variables = own_variables
    link.save(update_fields=["staff_may_enter", "staff_may_collect", "agreed_at", "has_own_variables"])
