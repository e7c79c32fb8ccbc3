"""Where a class's people have their files. A seat is of no use to somebody whose workspace cannot reach it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from django.db.models import Exists, OuterRef, Subquery

from apps.accounts.models import Membership, Role
from apps.scheduling.snapshot import Machine
from apps.sessions.bookings.models import Booking, BookingQuerySet
from apps.sessions.models import Run, Session
from apps.sessions.states import ENDED_STATES, RunPhase

Home = frozenset[str]  # The ids of the machines that can mount a workspace.


def of_class(group_id: str, machines: Collection[Machine]) -> list[Home]:
    """Of each member's newest GPU workspace, the newest first. One that is being made counts where it starts."""
    members = Membership.objects.filter(group=group_id, role=Role.MEMBER).values("user")
    starting = Run.objects.filter(session=OuterRef("pk"), phase=RunPhase.STARTING).values("node__name")
    rows = Session.objects.kept().filter(group=group_id, owner__in=members, gpu_count__gt=0)
    rows = rows.exclude(namespace="").exclude(state__in=ENDED_STATES).order_by("-created_at", "-pk")
    newest: dict[str, Home] = {}
    for owner_id, cluster_id, names, node in rows.values_list(
        "owner", "cluster", "workspace_nodes", Subquery(starting)
    ):
        if owner_id not in newest:
            names = [node] if names is None and node else names
            there = (each for each in machines if each.cluster == cluster_id and (names is None or each.name in names))
            newest[owner_id] = frozenset(each.id for each in there)
    return list(newest.values())


def unseated(homes: Mapping[Home, int], seats: Counter[str]) -> int:
    """How many people can reach none of the seats, which are by machine. Those with the least choice sit first."""
    free, left = seats.copy(), 0
    for home in sorted(homes, key=lambda home: (len(home), sorted(home))):
        people = homes[home]
        for machine_id in sorted(home):
            seated = min(people, free[machine_id])
            people, free[machine_id] = people - seated, free[machine_id] - seated
        left += people
    return left


def next_classes() -> BookingQuerySet:
    """Of a weekly one, only the week that comes next."""
    classes = Booking.objects.upcoming().filter(is_shared=True, seats__gt=1)
    earlier = classes.exclude(series="").filter(series=OuterRef("series"), starts_at__lt=OuterRef("starts_at"))
    return classes.filter(~Exists(earlier))


class SpareSeats:
    """The booked seats that no workspace is tied to yet. It reads a class's workspaces only once it is asked."""

    def __init__(self, classes: Iterable[Booking], machines: Collection[Machine]) -> None:
        self._machines = machines
        self._found: dict[str, frozenset[str]] = {}
        self._seats: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for booking in classes:  # A lecture and its exercise class have the same people, so they do not add up.
            self._seats[booking.group_id] |= Counter(node_id for node_id, _ in booking.places)

    def nodes_for(self, group_id: str) -> frozenset[str]:
        if group_id not in self._seats:
            return frozenset()
        if group_id not in self._found:
            tied = Counter(pk for home in of_class(group_id, self._machines) if len(home) == 1 for pk in home)
            self._found[group_id] = frozenset(self._seats[group_id] - tied)
        return self._found[group_id]
