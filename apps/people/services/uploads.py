"""An uploaded list, from its preview to its result."""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import partial

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.accounts.scopes import scope_field
from apps.audit import services as audit
from apps.core.amounts import credits_decimal
from apps.core.names import folded
from apps.core.wording import listed
from apps.people.imports.absent import Absentee, find_absent
from apps.people.imports.files import ENCODINGS, samples
from apps.people.imports.plan import Report, Result, Target, destination_of, preview
from apps.people.imports.rows import Choices, Layout, Roster, Row, read_roster
from apps.people.models import Import, ImportHabit
from apps.people.services.imports import CannotImport, remove_absent, run
from apps.people.services.memberships import check_expiry

MAX_HABITS = 50  # For each person. Those used last are kept.


@dataclass(frozen=True)
class Reading:
    data: bytes
    choices: Choices
    roster: Roster

    @property
    def fields(self) -> dict[str, object]:
        source = {"file": b64encode(self.data).decode(), "choices": asdict(self.choices)}
        return {
            "rows": [asdict(row) for row in self.roster.rows],
            "notes": self.roster.notes,
            "layout": asdict(self.roster.layout),
            "source": source | {"encoding": self.roster.legacy_encoding},
        }


def read(data: bytes, choices: Choices, target: Target) -> Reading:
    """It can take seconds, so call it outside a transaction."""
    roster = read_roster(data, choices, into=destination_of(target.scope), recall=partial(_recall, target.actor))
    return Reading(data, choices, roster)


@transaction.atomic
def keep(file_name: str, reading: Reading, target: Target) -> Import:
    check_expiry(target.expires_at)
    upload = Import.objects.create(
        file_name=file_name,
        created_by=target.actor,
        membership_expires_at=target.expires_at,
        **reading.fields,
        **(scope_field(target.scope) if target.scope else {}),
    )
    audit.record("import.upload", upload, actor=target.actor, after={"rows": len(reading.roster.rows)})
    return upload


def choices_of(upload: Import) -> Choices:
    return Choices(**upload.source["choices"]) if upload.source else Choices()


def layout_of(upload: Import) -> Layout:
    return Layout.load(upload.layout) if upload.layout else Layout()


def encodings_of(upload: Import) -> dict[str, str]:
    """Those in which it can be read again, each with a name as it would then be spelled."""
    found = samples(b64decode(upload.source["file"])) if upload.source and upload.source["encoding"] else {}
    return {encoding: f"{ENCODINGS[encoding]}: {sample}" for encoding, sample in found.items()}


def read_again(upload: Import, choices: Choices, *, actor: User) -> None:
    if upload.source:
        reading = read(b64decode(upload.source["file"]), choices, _target(upload, actor))
        with transaction.atomic():
            if Import.objects.filter(pk=upload.pk, applied_at=None).update(**reading.fields):
                audit.record("import.upload", upload, actor=actor, after={"rows": len(reading.roster.rows)})
                return
    raise CannotImport("It has been imported already.")


def report_of(upload: Import, viewer: User) -> Report:
    """Its result or, until it has one, what it would do now."""
    if upload.results is not None:
        return Report([Result(**result) for result in upload.results])
    if question := layout_of(upload).question:
        return Report([], [question])
    return preview([Row(**row) for row in upload.rows], _target(upload, viewer))


def apply(upload: Import, *, remove: Collection[str] = (), actor: User) -> None:
    """`remove` has the ids or addresses of absent people."""
    if upload.applied_at:
        return
    if question := layout_of(upload).question:
        raise CannotImport(question)
    leaving = _leaving(upload, remove, actor) if remove else []
    report = run([Row(**row) for row in upload.rows], _target(upload, actor))
    with transaction.atomic():
        _keep_results(upload, report, remove_absent(leaving, actor=actor) if leaving else [], actor)


def _target(upload: Import, actor: User) -> Target:
    return Target(upload.scope, actor, upload.membership_expires_at)


def _leaving(upload: Import, names: Collection[str], actor: User) -> list[Absentee]:
    absent = find_absent(report_of(upload, actor).listed)
    wanted = {name.lower() for name in names}
    if strangers := wanted - {name.lower() for person in absent for name in (person.id, person.email)}:
        raise CannotImport(
            f"Nothing was changed. These are leads, in the file or not in the group: {listed(sorted(strangers))}."
        )
    return [person for person in absent if wanted & {person.id.lower(), person.email}]


def _keep_results(upload: Import, report: Report, removed: list[Result], actor: User) -> None:
    """After a double click, two requests share the rows, and each finds the other's unchanged."""
    kept = Import.objects.locked().get(pk=upload.pk)
    done = {result.row: asdict(result) for result in report.results if result.changes_something}
    if kept.applied_at and not done:
        return
    results = kept.results or map(asdict, [*report.results, *removed])
    kept.results = [done.get(result["row"], result) for result in results]
    layout, choices = layout_of(kept), choices_of(kept)
    if layout.shape and (choices.columns or choices.roles):
        _remember(actor, layout)
    # The file's other columns, such as marks, are not ours to keep.
    kept.layout = asdict(replace(layout, columns=[replace(column, samples=[]) for column in layout.columns]))
    kept.source, kept.applied_at = None, timezone.now()
    kept.save(update_fields=["source", "layout", "results", "applied_at"])
    summary = {**Report([*report.results, *removed]).counts, "credits": credits_decimal(report.credits_micros)}
    audit.record("import.apply", upload, actor=actor, after=summary)


def _recall(user: User | None, shape: str) -> Choices | None:
    habit = ImportHabit.objects.filter(user=user, shape=shape).first()
    return Choices(columns=habit.columns, roles=habit.roles) if habit else None


def _remember(user: User, layout: Layout) -> None:
    times = Counter(folded(column.heading) for column in layout.columns)
    meanings = {folded(column.heading): column.meaning for column in layout.columns}
    earlier = _recall(user, layout.shape) or Choices()
    habit = {
        "columns": {heading: meaning for heading, meaning in meanings.items() if heading and times[heading] == 1},
        "roles": earlier.roles | {each.value: each.meaning for each in layout.roles if each.meaning},
        "used_at": timezone.now(),
    }
    ImportHabit.objects.update_or_create(user=user, shape=layout.shape, defaults=habit)
    oldest = ImportHabit.objects.filter(user=user).order_by("-used_at").values_list("pk", flat=True)[MAX_HABITS:]
    ImportHabit.objects.filter(pk__in=list(oldest)).delete()
