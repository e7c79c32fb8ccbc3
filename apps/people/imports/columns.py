"""What each column means: as it was chosen, or else as its heading and its cells suggest."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from django.core.exceptions import ValidationError

from apps.core.names import folded
from apps.core.wording import listed
from apps.people.imports import vocabulary
from apps.people.imports.cells import address_in, is_address, key_of, words_of
from apps.people.imports.vocabulary import LOGIN, NAMES, SOMEONE_ELSE, Meaning

MOST_COURSE_CREDITS = 30  # A whole semester, in ECTS.
SHARED_MEANINGS = {Meaning.IGNORE, Meaning.FIRST_NAME, Meaning.LAST_NAME}  # Several columns can have these.


@dataclass(frozen=True)
class Destination:
    """The folded names and ids of the groups that the import can reach."""

    groups: Collection[str] = ()
    is_one_group: bool = False


@dataclass(eq=False)
class Column:
    number: int  # From 1.
    heading: str
    cells: list[str]  # Of the first rows that have an address, blank ones included.
    meaning: str = Meaning.IGNORE
    is_chosen: bool = False

    def __str__(self) -> str:
        return f"“{self.heading[:40]}”" if self.heading else f"column {self.number}"

    @cached_property
    def hint(self) -> str:
        return vocabulary.hint_of(self.heading)

    @cached_property
    def values(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def addresses(self) -> list[str]:
        return [address_in(value) for value in self.values if is_address(value)]

    @property
    def is_free(self) -> bool:
        return not self.is_chosen and self.meaning == Meaning.IGNORE


@dataclass
class Guesser:
    columns: list[Column]
    destination: Destination
    notes: list[str] = field(default_factory=list)
    question: str = ""  # Nobody is read until it is answered.

    def choose(self, choices: Mapping[str, str]) -> None:
        """Each key is a column's number or heading. What it names takes its meaning from any earlier choice."""
        chosen = {self._named(name): meaning for name, meaning in choices.items()}
        times = Counter(meaning for meaning in chosen.values() if meaning not in SHARED_MEANINGS)
        if twice := [meaning for meaning in times if times[meaning] > 1]:
            both = listed([str(column) for column in chosen if chosen[column] == twice[0]])
            raise ValidationError(f"Only one column can be the {twice[0]}, and these are: {both}.")
        for column in self.columns:
            if column in chosen:
                column.meaning, column.is_chosen = chosen[column], True
            elif column.meaning in set(chosen.values()) - SHARED_MEANINGS:
                column.meaning = Meaning.IGNORE

    def guess_the_rest(self) -> None:
        steps = {
            Meaning.EMAIL: self._guess_email,
            Meaning.ROLE: self._guess_role,
            Meaning.STATUS: self._guess_status,
            Meaning.GROUP: self._guess_group,
            Meaning.CREDITS: self._guess_credits,
        }
        for meaning, guess in steps.items():
            if not self.meaning(meaning) and (column := guess()):
                column.meaning = meaning
        self._guess_names()
        names = self.meaning(*NAMES)
        if len(names) == 1 and names[0].meaning != Meaning.NAME and not names[0].is_chosen:
            self.notes.append(f"Only a part of each name was found, in {names[0]}. Choose the column with the rest.")

    def meaning(self, *meanings: str) -> list[Column]:
        return [column for column in self.columns if column.meaning in meanings]

    def _named(self, name: str) -> Column:
        for column in self.columns:
            if str(column.number) == name or (
                not name.isdigit() and column.heading and folded(column.heading) == folded(name)
            ):
                return column
        raise ValidationError(f"There is no column “{name[:40]}”, only {listed(list(map(str, self.columns)), 20)}.")

    def _free(self, hint: str | None = None) -> list[Column]:
        return [column for column in self.columns if column.is_free and hint in (None, column.hint)]

    @property
    def _is_made_for_us(self) -> bool:
        """It has no heading but the manual's, so its words mean what they mean here."""
        bare = (re.sub(r"\([^()]*\)$", "", column.heading) for column in self.columns if column.heading)
        return vocabulary.OWN_HEADINGS.issuperset(map(key_of, bare))

    def _guess_email(self) -> Column | None:
        found = [each for each in self._free() if each.addresses and 2 * len(each.addresses) >= len(each.values)]
        found += [each for each in self._free(Meaning.EMAIL) if each.addresses and each not in found]
        if not found and (headed := self._free(Meaning.EMAIL)):
            return headed[0]  # Each row then says what is wrong with its address.
        likely = self._likely_addresses(found)
        if len(likely) != 1:
            some = f"There are addresses in {listed(list(map(str, found)))}. " if found else ""
            self.question = f"{some}Choose the column that has the people's own email addresses."
            return None
        [column] = likely
        if others := [str(each) for each in found if each.addresses != column.addresses]:
            self.notes.append(f"The addresses are taken from {column}, and not from {listed(others)}.")
        if column.hint == LOGIN:
            self.notes.append(f"{column} holds logins. Check that mail to them reaches people.")
        return column

    def _likely_addresses(self, found: list[Column]) -> list[Column]:
        most = max((len(set(each.addresses)) for each in found), default=0)

        def is_plausible(column: Column) -> bool:
            count, different = len(column.addresses), len(set(column.addresses))
            if column.hint == SOMEONE_ELSE or (different < count and 2 * different <= most):
                return False  # Many students share an instructor or an adviser.
            return column.hint == Meaning.EMAIL or (2 * different > most and not different == 1 < count)

        likely = list(filter(is_plausible, found))
        likely.sort(key=lambda column: column.hint != Meaning.EMAIL)
        if all(column.addresses == likely[0].addresses for column in likely):
            return likely[:1]
        if len(exact := [column for column in likely if key_of(column.heading) == "email"]) == 1 and not any(
            vocabulary.names_students(column.heading) for column in likely
        ):
            return exact
        return [column for column in likely if column.hint != LOGIN] or likely

    def _guess_role(self) -> Column | None:
        """Stud.IP calls it “Status”, and others “Type”."""
        by_content = (
            column
            for column in self._free("")
            if _mostly(map(vocabulary.role_for, column.values)) and 2 * len(column.values) > len(column.cells)
        )
        return next(iter(self._free(Meaning.ROLE)), None) or next(by_content, None)

    def _guess_status(self) -> Column | None:
        found = [column for column in self._free() if _mostly(map(vocabulary.is_status, column.values))]
        return max(found, key=lambda column: any(map(vocabulary.has_left, column.values)), default=None)

    def _guess_group(self) -> Column | None:
        for column in self._free(Meaning.GROUP):
            known = [folded(value) in self.destination.groups for value in column.values]
            is_ours = self._is_made_for_us or {"email", "group"} <= {each.heading for each in self.columns}
            if is_ours or (any(known) if self.destination.is_one_group else all(known)):
                return column
            if not self.destination.is_one_group:
                self.notes.append(f"{column} is not used, since it would make new groups. Choose it if it should.")
        return None

    def _guess_credits(self) -> Column | None:
        for column in self._free(Meaning.CREDITS):
            signs = [self._is_made_for_us, column.heading == "credits", any(map(_is_beyond_a_course, column.values))]
            if sum(signs) >= 2:
                return column
            if column.values:
                self.notes.append(
                    f"{column} is not handed out, since it may be course credits. Choose it if it should be."
                )
        return None

    def _guess_names(self) -> None:
        chosen = {column.meaning for column in self.meaning(*NAMES)}
        if Meaning.NAME in chosen or len(chosen) > 1:
            return
        for meaning in NAMES - chosen:
            found = [each for each in self._free(meaning) if _may_be_names(each)]
            are_two_surnames = all("apellido" in key_of(each.heading) for each in found)
            for column in found if are_two_surnames else found[:1]:
                column.meaning = meaning
        whole, first, last = (self.meaning(each) for each in (Meaning.NAME, Meaning.FIRST_NAME, Meaning.LAST_NAME))
        if whole and first and last and chosen:
            whole[0].meaning = Meaning.IGNORE
        elif whole and bool(first) != bool(last):  # “Name” is then the other part, unless it has both.
            part = (first or last)[0]
            pairs = [(name, each) for name, each in zip(whole[0].cells, part.cells, strict=True) if name and each]
            if not _mostly(set(words_of(each)) < set(words_of(name)) for name, each in pairs):
                whole[0].meaning = Meaning.LAST_NAME if first else Meaning.FIRST_NAME
        elif not (whole or (first and last) or chosen):
            self._guess_names_by_content(first, last)

    def _guess_names_by_content(self, first: list[Column], last: list[Column]) -> None:
        addresses = next((column.cells for column in self.meaning(Meaning.EMAIL)), [])
        mailboxes = [key_of(address_in(address).partition("@")[0]) for address in addresses]
        found = [column for column in self._free("") if _look_like_names(column, mailboxes)]
        if not found:
            return
        if first or last:
            found[0].meaning = Meaning.LAST_NAME if first else Meaning.FIRST_NAME
        elif len(found) > 1 and not _mostly(" " in value for value in found[0].values):
            pair = sorted(found[:2], key=lambda column: -_times_at_start(column, mailboxes))
            pair[0].meaning, pair[1].meaning = Meaning.FIRST_NAME, Meaning.LAST_NAME
        else:
            found[0].meaning = Meaning.NAME
        guessed = listed([str(column) for column in found if not column.is_free])
        self.notes.append(f"Names are taken from {guessed}, which is a guess. Check them.")


def _mostly(answers: Iterable[object]) -> bool:
    given = list(answers)
    return bool(given) and sum(map(bool, given)) >= 0.7 * len(given)


def _is_beyond_a_course(amount: str) -> bool:
    small = re.fullmatch(r"(\d\d?)([.,]\d{0,2}0*)?", amount, re.ASCII)
    return any(map(str.isdigit, amount)) and not (small and int(small[1]) <= MOST_COURSE_CREDITS)


def _may_be_names(column: Column) -> bool:
    """“Student” can head numbers too."""
    are_codes = _mostly(" " not in value and re.search(r"[\d@]", value) for value in column.values)
    return key_of(column.heading) in vocabulary.OWN_HEADINGS or not are_codes


def _look_like_names(column: Column, mailboxes: list[str]) -> bool:
    """They are words, and the addresses echo them or they differ as much as people's do."""
    values = column.values
    is_worded = _mostly(not re.search(r"[\d@_/]", value) and any(map(str.isalpha, value)) for value in values)
    if not (is_worded and mailboxes and 2 * len(values) > len(column.cells)) or _mostly(map(str.islower, values)):
        return False
    echoes = sum(
        any(len(word) > 2 and word in mailbox for word in words_of(cell))
        for cell, mailbox in zip(column.cells, mailboxes, strict=True)
    )
    are_varied = len(set(values)) >= 0.7 * len(values) and (len(values) >= 5 or not column.heading)
    return 3 * echoes >= len(values) or are_varied


def _times_at_start(column: Column, mailboxes: list[str]) -> int:
    starts = (key_of(cell)[:1] for cell in column.cells)
    return sum(bool(start) and mailbox.startswith(start) for start, mailbox in zip(starts, mailboxes, strict=True))
