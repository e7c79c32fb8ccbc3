"""The log in words. Entries are signed and sealed as they were written, so all of this happens as they are read."""

from collections.abc import Sequence
from typing import NamedTuple

from apps.audit.models import Actor, AuditEntry
from apps.audit.reading.facts import Fact, facts_of
from apps.audit.reading.sentences import sentence_of
from apps.audit.reading.things import ids_in, names_of


class Reading(NamedTuple):
    entry: AuditEntry
    sentence: str
    facts: list[Fact]


def read(entries: Sequence[AuditEntry], reader: Actor) -> list[Reading]:
    """Give it a whole page at once: the number of queries does not depend on the number of entries."""
    names = names_of({each for entry in entries for each in ids_in([entry.before, entry.after])}, reader)
    with_facts = [(entry, facts_of(entry, names)) for entry in entries]
    return [Reading(entry, sentence_of(entry, facts), facts) for entry, facts in with_facts]
