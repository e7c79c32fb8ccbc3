"""Saying why a row cannot be deleted, and what to do about it. The tables are by models' labels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db import models
from django.utils.text import capfirst

from apps.core.wording import listed

MOST_NAMED = 5

# What people can clear out of the way. Anything else is history, which stays.
_CLEARED_BY = {
    "accounts.Group": "Move them to another organization, or delete them.",
    "accounts.Membership": "Remove these people.",
    "catalog.Policy": "Delete the policy.",
    "fleet.Node": "Move the nodes to another pool, or to none.",
    "fleet.NodePool": "Dedicate the pool to someone else, or delete it.",
    "metric_delivery.MetricAccess": "Delete the deliveries.",
    "session_templates.SessionTemplate": "Have the templates' owners choose another.",
}
_STOP_OFFERING = "Stop offering it instead. Nobody can choose it then, and running sessions go on."
_INSTEAD = {
    "accounts.ApiToken": "Revoke it instead.",
    "accounts.Group": "Remove its members instead. Nobody can work in it then, and its bills stay whole.",
    "accounts.Organization": "Remove its admins and move its groups instead. Its bills then stay whole.",
    "accounts.User": "The ledger and the audit log refer to people. Disable the account instead.",
    "bookings.Booking": "Cancel it instead.",
    "bookings.CalendarFeed": "Turn it off instead.",
    "catalog.Image": _STOP_OFFERING,
    "catalog.Offering": _STOP_OFFERING,
    "catalog.Policy": "There is always a global policy. Empty its fields to lift its limits.",
    "catalog.Preset": _STOP_OFFERING,
    "credits.Wallet": "The ledger refers to wallets. Deduct its credits instead.",
    "fleet.Cluster": "Its runs and bills refer to it. Deregister it instead, from the list of clusters.",
    "fleet.Device": "It is listed for as long as its node is. Fence it to keep sessions off it.",
    "fleet.Node": "Power it off, and then choose “Delete (offline nodes only)” in the list of nodes.",
    "fleet.StorageClass": "It is listed for as long as its cluster has it. Disable it instead.",
    "gpu_sessions.Job": "Cancel it instead.",
    "gpu_sessions.Session": "Its bills refer to it. Terminate it instead, which deletes its files.",
    "gpu_sessions.Sweep": "Cancel it instead.",
    "metric_delivery.MetricAccess": "It comes from a MetricAccess resource. Delete that with kubectl.",
    "onboarding.Invitation": "Revoke it instead.",
    "signin.AuthenticatorApp": "Reset it instead.",
    "storage.Volume": "Choose “Delete, or unregister” in the list of volumes.",
    "tenant_metrics.MetricsToken": "Revoke it instead.",
    "tenant_metrics.NamespaceBinding": "It keeps the namespace's history from the next group. Unbind it instead.",
}
_LEAVE_IT = "gShare keeps this record itself, for as long as it is needed."
# Where the names of a table and of its rows would tell their reader little.
_NOUNS = {
    "audit.AuditEntry": ("audit entry", "audit entries"),
    "credits.Entry": ("ledger entry", "ledger entries"),
    "credits.Share": ("grant of credit", "grants of credit"),
    "gpu_sessions.LearnedDemand": ("record of demand", "records of demand"),
    "gpu_sessions.SavedSize": ("job's size", "jobs' sizes"),
}


def noun_for(model: type[models.Model], count: int) -> str:
    options = model._meta
    one, several = _NOUNS.get(options.label, (options.verbose_name, options.verbose_name_plural))
    return str(one if count == 1 else several)


@dataclass(frozen=True)
class Kind:
    """The rows of one table."""

    rows: list[models.Model]

    def __str__(self) -> str:
        return f"{len(self.rows)} {self.noun}"

    @property
    def noun(self) -> str:
        return noun_for(type(self.rows[0]), len(self.rows))

    @property
    def remedy(self) -> str:
        return _CLEARED_BY.get(self.rows[0]._meta.label, "")

    @property
    def named(self) -> list[models.Model]:
        """Only a few, since a name may cost a query."""
        return [] if self.rows[0]._meta.label in _NOUNS else self.rows[:MOST_NAMED]

    @property
    def unnamed_count(self) -> int:
        return len(self.rows) - len(self.named)

    @property
    def summary(self) -> str:
        names = ", ".join(map(str, self.named)) + (f" and {self.unnamed_count} more" if self.unnamed_count else "")
        return f"{self} ({names})" if self.named else str(self)


def is_referred_to(row: models.Model, *, besides: type[models.Model]) -> bool:
    """Whether another row would stop its deletion. Unlike trying it, this reads none of them."""
    return any(
        link.related_model._base_manager.filter(**{link.field.name: row}).exists()
        for link in row._meta.get_fields(include_hidden=True)
        if isinstance(link, models.ForeignObjectRel) and link.on_delete is models.PROTECT
        if link.related_model is not besides
    )


def by_kind(rows: Iterable[models.Model]) -> list[Kind]:
    tables = defaultdict(list)
    for row in rows:
        tables[row._meta.label].append(row)
    return [Kind(sorted(tables[label], key=lambda row: row.pk)) for label in sorted(tables)]


@dataclass(frozen=True)
class Obstacle:
    """With no `users`, rows like this one are never deleted."""

    row: models.Model
    users: list[Kind]

    def __str__(self) -> str:
        uses = f"is still used by {listed([kind.summary for kind in self.users])}" if self.users else "is never deleted"
        return f"{capfirst(self.row._meta.verbose_name)} “{self.row}” {uses}. {self.advice}"

    @property
    def advice(self) -> str:
        """Nobody is sent to clear away some of its users, only to find that others stay for good."""
        instead = _INSTEAD.get(self.row._meta.label, "" if self.users else _LEAVE_IT)
        if not self.users:
            return instead
        if lasting := [kind.noun for kind in self.users if not kind.remedy]:
            return f"It cannot be deleted while gShare keeps the {' and the '.join(lasting)}. {instead}".strip()
        return " ".join([*(kind.remedy for kind in self.users), "Then it can be deleted."])
