"""The admin's pages by task. A table that is not named here is internal, and is listed under "All tables"."""

from dataclasses import dataclass
from functools import cache

from django.apps import apps
from django.contrib import admin
from django.db import models
from django.urls import reverse
from django.utils.text import capfirst

PAGES = {"Overview": "admin:index", "Monitoring": "monitoring", "Reports": "site_reports"}
SECTIONS = {
    "Work": "gpu_sessions.Session gpu_sessions.Job gpu_sessions.Sweep bookings.Booking gpu_sessions.Run "
    "session_templates.SessionTemplate reaper.Reclamation",
    "People": "accounts.User accounts.Group accounts.Organization accounts.Membership onboarding.Invitation",
    "Hardware": "fleet.Cluster fleet.Node fleet.Device fleet.NodePool health.DeviceHealth health.Fault",
    "Credit": "credits.Wallet credits.CreditRequest credits.Refill credits.Budget credits.Entry",
    "Catalogue and limits": "catalog.Offering catalog.Preset catalog.Image catalog.AllowedRegistry catalog.Policy "
    "catalog.Boost",
    "Storage": "storage.Volume storage.VolumeGrant disks.WorkspaceDisk fleet.StorageClass storage.PosixIdentity",
    "Security": "audit.AuditEntry accounts.ApiToken signin.AuthenticatorApp signin.Identity signin.ClaimMapping "
    "signin.MappedMembership",
    "Metrics and webhooks": "metric_delivery.MetricAccess metric_delivery.AllowedHost tenant_metrics.MetricsToken "
    "tenant_metrics.NamespaceBinding tenant_metrics.Backend notifications.Webhook notifications.WebhookHost",
    "Upkeep": "operations.Checkup reports.TaskRecord core.Restore",
}
ALL_TABLES = "All tables"

# Where a table's own name is another's too, or says little outside its app.
_NAMES = {
    "credits.Share": "Funders' shares of wallets",
    "disks.VolumeDisk": "Volumes' disks",
    "gpu_sessions.Event": "Session events",
    "health.DeviceHealth": "Device health",
    "metric_delivery.Cursor": "Delivery cursors",
    "operations.Checkup": "Doctor",
    "projects.Piece": "Pieces of projects",
    "signin.Attempt": "Sign-in attempts",
}


@dataclass(frozen=True)
class Entry:
    name: str
    path: str


@dataclass(frozen=True)
class Section:
    name: str
    entries: list[Entry]


@dataclass(frozen=True)
class Navigation:
    """As seen from one page."""

    pages: list[Entry]
    sections: list[Section]
    all_tables: Entry
    section: Section | None
    entry: Entry | None

    @property
    def is_internal(self) -> bool:
        return self.section == internal_tables()


def name_of(model: type[models.Model]) -> str:
    return _NAMES.get(model._meta.label) or str(capfirst(model._meta.verbose_name_plural))


def entry_of(model: type[models.Model]) -> Entry:
    return Entry(name_of(model), reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist"))


@cache
def sections() -> list[Section]:
    return [
        Section(name, [entry_of(apps.get_model(label)) for label in labels.split()])
        for name, labels in SECTIONS.items()
    ]


@cache
def internal_tables() -> Section:
    ours = {entry_of(model) for model in apps.get_models() if admin.site.is_registered(model)}
    placed = {entry for section in sections() for entry in section.entries}
    return Section("Internal tables", sorted(ours - placed, key=lambda entry: entry.name.lower()))


def pages() -> list[Entry]:
    return [Entry(name, reverse(route)) for name, route in PAGES.items()]


def seen_from(path: str) -> Navigation:
    home, *others = pages()
    all_tables = Entry(ALL_TABLES, reverse("admin:tables"))
    places: list[tuple[Section | None, Entry]] = [(None, entry) for entry in [*others, all_tables]]
    places += [(section, entry) for section in [*sections(), internal_tables()] for entry in section.entries]
    elsewhere = (None, home if path == home.path else None)
    section, entry = next((place for place in places if path.startswith(place[1].path)), elsewhere)
    return Navigation([home, *others], sections(), all_tables, section, entry)
