"""What an import would do to each row. The preview shows it, and the import carries it out."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache

from django.utils import timezone

from apps.accounts.models import Group, GroupQuerySet, Membership, Organization, Role, User
from apps.accounts.scopes import Scope
from apps.core.amounts import format_credits
from apps.core.errors import Refusal
from apps.core.names import folded
from apps.core.wording import counted, listed
from apps.credits.services.wallets import peek
from apps.people import consent
from apps.people.authority import check_may_grant
from apps.people.imports.columns import Destination
from apps.people.imports.rows import Row
from apps.people.models import Departure, ImportedCredit, Invitation
from apps.people.services.invitations import MAX_PER_ADDRESS_PER_DAY


@dataclass(frozen=True)
class Target:
    """Without an actor, it is the command line: the system pays, and there may be no scope."""

    scope: Scope | None
    actor: User | None
    expires_at: datetime | None = None


@dataclass
class Result:
    """It repeats only what the file says, so that it shows nothing about people outside the scope."""

    row: int
    email: str
    name: str
    group: str
    role: str
    outcome: str = "unchanged"  # Or added, invited, updated, duplicate, skipped, error or removed.
    credits_micros: int = 0  # Given by this import.
    message: str = ""
    waiting_micros: int = 0  # Given if they accept.
    makes_group: bool = False
    makes_lead: bool = False

    @property
    def changes_something(self) -> bool:
        return self.outcome in ("added", "invited", "updated")


@dataclass
class Step:
    row: Row
    result: Result
    group: Group | None = None
    user: User | None = None
    membership: Membership | None = None
    given: ImportedCredit | None = None
    expires_at: datetime | None = None  # Of the membership, afterwards.
    needs_consent: bool = False
    is_offer_open: bool = False  # The latest invitation can still be accepted.
    invitations: list[Invitation] = field(default_factory=list)  # Earlier ones to this group, the latest first.

    def refuse(self, message: str) -> None:
        self.result.outcome, self.result.credits_micros, self.result.message = "error", 0, message
        self.result.waiting_micros = 0


@dataclass
class Report:
    results: list[Result]
    problems: list[str] = field(default_factory=list)  # Any of these stops the whole import.
    listed: dict[Group, set[str]] = field(default_factory=dict)  # The addresses that the file has for each group.

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.outcome for result in self.results)

    @property
    def credits_micros(self) -> int:
        return sum(result.credits_micros for result in self.results)

    @property
    def waiting_micros(self) -> int:
        return sum(result.waiting_micros for result in self.results)

    @property
    def changes_something(self) -> bool:
        return any(result.changes_something for result in self.results)

    @property
    def effects(self) -> list[str]:
        """What it does beyond adding members, which nobody should have to find among the rows."""
        changes = [result for result in self.results if result.changes_something]
        paid = sum(bool(result.credits_micros or result.waiting_micros) for result in changes)
        groups = list(dict.fromkeys(result.group for result in changes if result.makes_group))
        leads = [result.email for result in changes if result.makes_lead]
        total = format_credits(self.credits_micros + self.waiting_micros)
        sentences = [
            paid and f"It hands out {total} credits of GPU time, to {counted(paid, 'member')}.",
            groups and f"It makes {counted(len(groups), 'new group')}: {listed(groups, 50)}.",
            leads and f"It appoints {counted(len(leads), 'lead')}, to manage people and credit: {listed(leads, 50)}.",
        ]
        return [sentence for sentence in sentences if isinstance(sentence, str)]


def preview(rows: list[Row], target: Target) -> Report:
    """It shows a first invitation as an addition, or an upload would tell, unnoticed, who has an account."""
    steps = plan(rows, target)
    for step in steps:
        if step.result.outcome == "invited" and not step.invitations:
            result = step.result
            result.outcome, result.credits_micros, result.waiting_micros = "added", result.waiting_micros, 0
    return Report([step.result for step in steps], _shortfalls(steps) if target.actor else [], _listed(steps))


def _listed(steps: list[Step]) -> dict[Group, set[str]]:
    """Someone whose row has an error has not dropped out."""
    in_doubt = {step.row.email for step in steps if step.result.outcome == "error"}
    addresses: defaultdict[Group, set[str]] = defaultdict(in_doubt.copy)
    for step in steps:
        if step.group and not step.group._state.adding:
            addresses[step.group].add(step.row.email)
    return dict(addresses)


def plan(rows: list[Row], target: Target) -> list[Step]:
    steps = [Step(row, Result(row.number, row.email, row.name, row.group, row.role)) for row in rows]
    for step in steps:
        if step.row.error:
            step.refuse(step.row.error)
        elif step.row.skipped:
            step.result.outcome, step.result.message = "skipped", step.row.skipped
    _find_groups(_open(steps), target.scope)
    _mark_duplicates(_open(steps))
    people = User.objects.filter(email__in={step.row.email for step in _open(steps)})
    users = {user.email: user for user in people}
    memberships = {
        (row.user_id, row.group_id): row for row in Membership.objects.filter(user__in=people).exclude(group=None)
    }
    totals = {(row.user_id, row.group_id): row for row in ImportedCredit.objects.filter(user__in=people)}
    for step in _open(steps):
        if user := users.get(step.row.email):
            key = (user.pk, step.group.pk if step.group else None)
            step.user, step.membership, step.given = user, memberships.get(key), totals.get(key)
            if step.given and step.group and not step.membership:  # It has ended, even if no sweep has seen that.
                step.given.total_micros = 0
    _find_outsiders(_open(steps), target)
    for step in _open(steps):
        _decide(step, target.expires_at)
        if step.needs_consent:
            _decide_invitation(step)
        was_lead = step.membership and step.membership.role == Role.GROUP_ADMIN
        step.result.makes_lead = step.result.role == Role.GROUP_ADMIN and not was_lead
    _check_leads(steps, target)
    return steps


def _open(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.result.outcome == "unchanged"]


def destination_of(scope: Scope | None) -> Destination:
    names = {folded(name) for group in _groups_in(scope) for name in (group.name, group.pk)}
    return Destination(names, is_one_group=isinstance(scope, Group))


def _groups_in(scope: Scope | None) -> GroupQuerySet:
    return scope.all_groups() if scope else Group.objects.filter(personal_for=None)


def _find_groups(steps: list[Step], scope: Scope | None) -> None:
    known: defaultdict[str, list[Group]] = defaultdict(list)
    for group in _groups_in(scope):
        known[folded(group.name)].append(group)
        known[group.pk.casefold()].append(group)
    for step in steps:
        name = step.row.group
        found = known[folded(name)]
        if isinstance(scope, Group):
            if name and not found:
                step.refuse(f"It names the group “{name}”, but this import is into {scope}.")
                continue
            step.group = scope
        elif not name:
            if scope or step.row.role not in ("", Role.MEMBER):
                step.refuse("It names no group. Choose the column that does, or import into one group.")
            continue
        elif len(found) > 1:
            step.refuse(f"Several groups are called “{name}”. Give the group's id instead.")
            continue
        else:
            if not found:
                found.append(Group(name=name, organization=scope if isinstance(scope, Organization) else None))
            step.group = found[0]
        step.result.group = step.group.name
        if step.group.archived_at:
            step.refuse(f"{step.group} is archived.")


def _mark_duplicates(steps: list[Step]) -> None:
    same: defaultdict[tuple[str, Group | None], list[Step]] = defaultdict(list)
    for step in steps:
        same[step.row.email, step.group].append(step)
    for first, *repeats in same.values():
        asked = (first.row.role, first.row.credits_micros)
        differing = next((step for step in repeats if (step.row.role, step.row.credits_micros) != asked), None)
        for step in repeats:
            step.result.outcome, step.result.message = "duplicate", f"The same as row {first.row.number}."
        if differing:
            for step in (first, *repeats):
                step.refuse(f"Rows {first.row.number} and {differing.row.number} give them different roles or credits.")


def _find_outsiders(steps: list[Step], target: Target) -> None:
    joining = [(step, step.user, step.group) for step in steps if step.user and step.group and not step.membership]
    if not (joining and target.scope and consent.binds(target.actor)):
        return
    people, groups = [user for _, user, _ in joining], target.scope.all_groups()
    inside = consent.insiders(people, target.scope)
    left = set(Departure.objects.filter(user__in=people, group__in=groups).values_list("user", "group"))
    earlier: defaultdict[tuple[str, str | None], list[Invitation]] = defaultdict(list)
    invited = Invitation.objects.filter(email__in=[user.email for user in people], group__in=groups)
    for row in invited.select_related("created_by"):
        earlier[row.email, row.group_id].append(row)
    still_runs = cache(lambda admin, group: admin is None or (admin.is_active and admin.administers(group)))
    for step, user, group in joining:
        if user != target.actor and (user.pk not in inside or (user.pk, group.pk) in left):
            step.needs_consent, step.invitations = True, earlier[user.email, group.pk]
            if step.invitations and (latest := step.invitations[0]).state not in ("accepted", "revoked", "expired"):
                step.is_offer_open = not latest.already_added and still_runs(latest.created_by, group)


def _decide_invitation(step: Step) -> None:
    """In place of the addition that `_decide` planned. What the file leaves blank stays as it was offered."""
    result, latest = step.result, next(iter(step.invitations), None)
    result.outcome, result.waiting_micros, result.credits_micros = "invited", result.credits_micros, 0
    if latest is None:
        return
    if latest.declined_at:
        result.outcome, result.waiting_micros, result.message = "unchanged", 0, "They declined an invitation."
        return
    if step.is_offer_open:
        result.role, step.expires_at = step.row.role or latest.role, step.expires_at or latest.membership_expires_at
        result.waiting_micros = 0 if result.role == Role.GUEST else result.waiting_micros or latest.credits_micros
        offered = (latest.role, latest.membership_expires_at, latest.credits_micros)
        if offered == (result.role, step.expires_at, result.waiting_micros):
            result.outcome, result.waiting_micros, result.message = "unchanged", 0, "They are invited already."
        else:
            result.message = "Their invitation changes, and is not sent again."
        return
    yesterday = timezone.now() - timedelta(days=1)
    if sum(row.created_at > yesterday for row in step.invitations) >= MAX_PER_ADDRESS_PER_DAY:
        step.refuse(f"An address can be invited {MAX_PER_ADDRESS_PER_DAY} times a day. Try tomorrow.")


def _decide(step: Step, expires_at: datetime | None) -> None:
    row, result, held = step.row, step.result, step.membership
    given = step.given.total_micros if step.given else 0
    result.credits_micros = max(0, row.credits_micros - given)
    result.role = row.role or (held.role if held else Role.MEMBER.value)
    result.makes_group = bool(step.group and step.group._state.adding)
    notes = ["The group is new."] if result.makes_group else []
    if held and held.role == Role.GROUP_ADMIN != result.role:
        result.role = held.role
        notes.append("An import never demotes an admin.")
    step.expires_at = held.expires_at if held and (held.role == Role.GROUP_ADMIN or not expires_at) else expires_at
    if held and held.expires_at != step.expires_at:
        notes.append("Their last day changes.")
    # As with a grant. That someone is disabled is told only to a group that they are in.
    if result.credits_micros and (result.role == Role.GUEST or (held and step.user and not step.user.is_active)):
        result.credits_micros = 0
        notes.append(f"A {'guest' if result.role == Role.GUEST else 'disabled person'} is given no credits.")
    elif given and row.credits_micros:
        notes.append(f"Earlier imports gave {format_credits(given)} credits.")
    if step.user is None or (step.group and held is None):
        result.outcome = "added"
    elif result.credits_micros or (held and (held.role, held.expires_at) != (result.role, step.expires_at)):
        result.outcome = "updated"
    result.message = " ".join(notes)


def _check_leads(steps: list[Step], target: Target) -> None:
    """Only a group's own lead can hold too little to appoint another."""
    if target.actor is None or not isinstance(target.scope, Group):
        return
    for step in steps:
        if step.result.changes_something and step.result.makes_lead:
            try:
                check_may_grant(target.actor, target.scope, Role.GROUP_ADMIN, step.expires_at)
            except Refusal as refusal:
                step.refuse(refusal.message)


def _shortfalls(steps: list[Step]) -> list[str]:
    needed: Counter[Group] = Counter()
    for step in steps:
        if step.group and (micros := step.result.credits_micros + step.result.waiting_micros):
            needed[step.group] += micros
    return [
        f"This takes {format_credits(micros)} credits from {group}, whose wallet has {format_credits(available)}. "
        f"{'Make and fund' if group._state.adding else 'Fund'} the group first, or give less."
        for group, micros in needed.items()
        if (available := peek(group).available_micros) < micros
    ]
