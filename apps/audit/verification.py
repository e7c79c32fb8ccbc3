"""Checking the log against its signatures and seals. It only reads, and can run while gShare does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from apps.audit import marks, signatures
from apps.audit.head import Head
from apps.audit.models import AuditEntry, Seal
from apps.core.wording import format_moment

_SEALS_AT_ONCE = 50
_BEYOND_ALL = 2**63 - 1


@dataclass
class Verification:
    """Go through `problems()`. After that, the other fields say what was checked."""

    heads: Sequence[Head] = ()  # Known from outside the database, and read before this began.
    first: int = 1
    last: int | None = None  # None is the newest, and takes in the entries that are not sealed yet.

    seals: int = 0
    sealed_entries: int = 0
    unsealed_entries: int = 0
    newest: Seal | None = None
    pruned: Head | None = None  # The last seal that retention has deleted.

    def problems(self) -> Iterator[str]:
        self.pruned = marks.pruned_through()
        if self.pruned and self.pruned.number in {head.number for head in self.heads if head != self.pruned}:
            yield f"The chain was replaced: seal {self.pruned.number}, since pruned, was not the head that was kept."
        if self.last is None:  # These first: one that is sealed meanwhile is then seen twice, rather than not at all.
            for entry in _columns_of(AuditEntry.objects.unsealed()):
                self.unsealed_entries += 1
                yield from _check_entry(entry, signatures.of_entry(entry))
        seals = Seal.objects.filter(number__lte=self.last or _BEYOND_ALL).order_by("number")
        while batch := list(seals.filter(number__gt=self._reached)[:_SEALS_AT_ONCE]):
            yield from self._check_seals(batch)
        yield from self._check_end()
        yield from self._check_strays()

    @property
    def _reached(self) -> int:
        return self.newest.number if self.newest else max(self.first - 1, self._pruned_number)

    @property
    def _pruned_number(self) -> int:
        return self.pruned.number if self.pruned else 0

    def _check_seals(self, seals: list[Seal]) -> Iterator[str]:
        found = defaultdict(list)
        for entry in _columns_of(AuditEntry.objects.filter(seal_number__in=[seal.number for seal in seals])):
            found[entry["seal_number"]].append(signature := signatures.of_entry(entry))
            self.sealed_entries += 1
            yield from _check_entry(entry, signature)
        for seal in seals:
            yield from self._check_link(seal)
            yield from _check_content(seal, found[seal.number])
            self.seals += 1
            self.newest = seal

    def _check_link(self, seal: Seal) -> Iterator[str]:
        before = self.newest.head if self.newest else self.pruned
        if seal.number > self._reached + 1:
            yield f"{_missing(self._reached + 1, seal.number - 1)}, before {_named(seal)}."
        elif before and before.number == seal.number - 1 and seal.previous != before.signature:
            yield f"The chain is broken: {_named(seal)} was not made after the seal that stands before it."
        if any(head.number == seal.number and head != seal.head for head in self.heads):
            yield f"The chain was replaced: {_named(seal)} is not the head that was kept."

    def _check_end(self) -> Iterator[str]:
        expected = self.last or max((head.number for head in self.heads), default=0)
        if expected > self._reached:
            yield f"{_missing(self._reached + 1, expected)}: the log was cut short, or restored from a backup."

    def _check_strays(self) -> Iterator[str]:
        """Marked as sealed, so that no sweep looks at them, but in no seal."""
        marked = AuditEntry.objects.exclude(seal_number=None)
        if self.first > 1 or self.last:
            marked = marked.filter(seal_number__range=(self.first, self.last or _BEYOND_ALL))
        in_chain = Seal.objects.filter(number__gt=self._pruned_number)  # An earlier seal would never be looked at.
        strays = marked.filter(~Exists(in_chain.filter(number=OuterRef("seal_number"))))
        for pk, number in strays.order_by().values_list("pk", "seal_number").iterator():
            yield f"Entry {pk!a} names seal {number!a}, which is not in the chain."


def _columns_of(entries: QuerySet[AuditEntry]) -> Iterator[Mapping[str, Any]]:
    yield from entries.order_by().values(*signatures.SIGNED_FIELDS, "signature", "seal_number").iterator()


def _check_entry(entry: Mapping[str, Any], signature: str) -> Iterator[str]:
    if entry["signature"] != signature:
        # Escaped, since whoever wrote these would like to write on the operator's terminal too.
        yield f"Entry {entry['id']!a} ({entry['action']!a}) was changed, or was not written by gShare."


def _check_content(seal: Seal, found: list[str]) -> Iterator[str]:
    if not seal.is_genuine:
        yield f"The signature of {_named(seal)} is wrong: it was forged, changed or moved, or made with another key."
    elif len(found) != seal.entry_count:
        verb = "removed from" if len(found) < seal.entry_count else "added to"
        yield f"Entries were {verb} {_named(seal)}: it has {len(found)}, and had {seal.entry_count}."
    elif signatures.of_batch(found) != seal.digest:
        yield f"The entries of {_named(seal)} are not those that were sealed."


def _named(seal: Seal) -> str:
    return f"seal {seal.number} of {format_moment(seal.created_at)}"


def _missing(first: int, last: int) -> str:
    return f"Seal {first} is missing" if first == last else f"Seals {first} to {last} are missing"
