"""Files as spreadsheets save them."""

import io
import zipfile

import pytest
from django.core.exceptions import ValidationError
from openpyxl import Workbook

from apps.people.imports.files import MAX_CELL_LENGTH, read_table
from apps.people.imports.rows import Choices, read_roster
from tests.people.names import class_lists

pytestmark = pytest.mark.embedded

SEMICOLONS = "E-Mail;Name;CREDITS\r\nA@Example.org;Élève Muñoz;1.200,50\r\n"


def read_rows(data, **options):
    return read_roster(data, Choices(**options)).rows


def workbook(*sheets):
    book, file = Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def archive(name, content, others=()):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(name, content)
        for other in others:
            zipped.writestr(other, "")
    return file.getvalue()


SAME = {
    "clean": "email,name,credits\na@example.org,Élève Muñoz,1200.5\n".encode(),
    "byte-order mark": SEMICOLONS.encode("utf-8-sig"),
    "full-width digits": SEMICOLONS.replace("200", "\uff12\uff10\uff10").encode(),
    "cp1252": SEMICOLONS.encode("cp1252"),
    "Unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "UTF-16 without a mark": SEMICOLONS.encode("utf-16-le"),
    "DOS's end mark": SEMICOLONS.encode("cp1252") + b"\x1a",
    "colour codes": SEMICOLONS.replace("Élève", "\x1b[1;32mÉlève\x1b[0m").encode(),
    "xlsx with colour codes": workbook(
        [["email", "name", "credits"], ["a@example.org", "_x001B_[32mÉlève Muñoz_x001B_[m", 1200.5]]
    ),
    "sep": f"sep=;\r\n{SEMICOLONS}".encode(),
    "title, blanks and CR": f"Course, spring;;\n;;\n{SEMICOLONS};;\n".replace("\r\n", "\r").encode(),
    "quotes": 'x,email,name,credits\n1,\xa0a@example.org , "Élève\xa0Muñoz" ,"1,200.50"\n'.encode(),
    "xlsx": workbook(
        [["Notes"]], [["Title"], [], ["Email", "Name", "Credits"], ["a@example.org", "Élève Muñoz", 1200.5]]
    ),
    "xlsx with a line break": workbook(
        [["email", "name", "credits"], ["a@example.org", "Élève_x000D_\nMuñoz", 1200.5]]
    ),
}
REFUSED = {
    "is empty": b"\n",
    "an xls file": b"\xd0\xcf\x11\xe0",
    "password": b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"),
    "an ods file": archive("content.xml", ""),
    "unpacks to more": archive("[Content_Types].xml", " " * 20_000_001),
    "too many cells": archive("[Content_Types].xml", "<c/>" * 500_001),
    "cells or styles": archive("xl/styles.xml", "<xf/>" * 100_001, ["[Content_Types].xml"]),
    "NUL bytes": b"email,name\na@example.org,A\0B\n",
    "Row 3 has a quotation mark": b'email,name\na@example.org,A\nb@example.org,"Open\n' + b"c@example.org,C\n" * 9000,
    "not text in utf-8": "email,name\na@example.org,Zoé\nb@example.org,Zoé".encode()[:-1],
    "damaged": SAME["xlsx"][:500],
    "Several sheets": workbook([["email"]], [["email"]]),
    "no email addresses": b"name,id\nAda One,1\n",
    "Row 2 has a quotation mark": b'email,name\na@example.org,"Open\nb@example.org,B\n',
    "5,001 rows": b"email\n" + b"a@example.org\n" * 5001,
}


@pytest.mark.parametrize("kind", SAME)
def test_it_reads_as_a_clean_file_does(kind):
    [row] = read_rows(SAME[kind])
    assert (row.email, row.name, row.credits_micros, row.error) == ("a@example.org", "Élève Muñoz", 1_200_500_000, "")


def test_korean_windows_text_is_read():
    [row] = read_rows("email,name\na@example.org,학생 하나\n".encode("cp949"))
    assert row.name == "학생 하나"


@pytest.mark.parametrize("rows", [1, 4])
def test_nine_guesses_in_ten_are_right_and_a_choice_always_is(rows):
    right = []
    for _, encoding, text in class_lists(rows, each=10):
        clean, guessed = read_roster(text.encode()), read_roster(text.encode(encoding))
        assert (clean.notes, clean.legacy_encoding) == ([], "")
        assert text.isascii() or f"({guessed.legacy_encoding}), which is a guess" in guessed.notes[0]
        assert read_rows(text.encode(encoding), encoding=encoding) == clean.rows
        right.append(guessed.rows == clean.rows)
    assert sum(right) >= 0.9 * len(right)


def test_a_chosen_encoding_does_not_garble_unicode():
    assert read_rows(SAME["clean"], encoding="cp1251")[0].name == "Élève Muñoz"


def test_a_chosen_encoding_that_does_not_fit_is_refused():
    with pytest.raises(ValidationError, match="not text in cp949"):
        read_rows("email,name\na@example.org,Zoé\n".encode("cp1252"), encoding="cp949")


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_cause(cause):
    with pytest.raises(ValidationError, match=cause):
        read_rows(REFUSED[cause])


def test_an_ambiguous_amount_is_refused_unless_its_column_settles_it():
    assert "thousands or decimals" in read_rows(b"email;credits\na@example.org;1,234\n")[0].error
    assert read_rows(b"email;credits\na@example.org;1,234\nb@example.org;2,5\n")[0].credits_micros == 1_234_000


def test_a_formula_without_its_value_is_not_taken_for_a_blank():
    [row] = read_rows(workbook([["Title"], ["email", "credits"], ["a@example.org", "=2*3"]]))
    assert (row.number, "formula" in row.error) == (3, True)


def test_a_failed_formula_becomes_nobodys_name_and_no_group():
    rows = read_rows(workbook([["email", "name", "group"], ["a@example.org", "#N/A"], ["b@example.org", "B", "#REF!"]]))
    assert [row.error.partition(",")[0] for row in rows] == ["Its “name” is #N/A", "Its “group” is #REF!"]


def test_a_huge_cell_is_cut_and_is_still_too_long():
    data = workbook([["email", "name"], ["a@example.org", "x" * 30_000]])
    assert len(read_table(data, len).lines[1][1]) == MAX_CELL_LENGTH
    assert "at most 100 characters" in read_rows(data)[0].error
