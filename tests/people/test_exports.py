"""Lists in the shapes that course systems and registrars export. Each has Ada One and Bob Two."""

import pytest
from django.core.exceptions import ValidationError

from apps.people.imports.columns import Destination
from apps.people.imports.rows import Choices, read_roster

pytestmark = [pytest.mark.quick, pytest.mark.embedded]

BOTH = [("ada@example.org", "Ada One"), ("bob@example.org", "Bob Two")]
COURSE = Destination({"ml"}, is_one_group=True)

# With how many of its rows are no people.
EXPORTS = {
    "Moodle": (
        0,
        """"First name","Last name","Email address",Groups
        Ada,One,ada@example.org,"Tutorial A, Team 1"
        Bob,Two,bob@example.org,""",
    ),
    "Canvas's roster": (
        0,
        """Student Name,Student ID,Email,Section Name
        Ada One,1,ada@example.org,ML-01
        Bob Two,2,bob@example.org,ML-01""",
    ),
    "Canvas's gradebook": (
        3,
        """Student,ID,SIS User ID,SIS Login ID,Section,Quiz 1 (17),Current Score
        ,,,,,Manual Posting,
            Points Possible,,,,,10.00,(read only)
        "One, Ada",1,s1,ada@example.org,ML-01,9.00,90
        "Two, Bob",2,s2,bob@example.org,ML-01,,
        "Student, Test",3,,5f0c1e77ab,ML-01,,""",
    ),
    "Blackboard": (
        1,
        """Last Name\tFirst Name\tUsername\tStudent ID\tLast Access\tAvailability\tEmail
        One\tAda\taone\t1\t2030-03-01 10:00:00\tYes\tada@example.org
        Two\tBob\tbtwo\t2\t\tYes\tbob@example.org
        Lead_PreviewUser\tThe\tlead_previewuser\t\t\tYes\tlead@example.org""",
    ),
    "Brightspace": (
        0,
        """OrgDefinedId,Username,Last Name,First Name,Email,End-of-Line Indicator
        #1,#u1@login.example.org,One,Ada,ada@example.org,#
        #2,#u2@login.example.org,Two,Bob,bob@example.org,#""",
    ),
    "Google Classroom": (
        3,
        """Last Name,First Name,Email Address,Essay
        Date,,,1 Mar 2030
        Points,,,100
        Class average,,,80
        One,Ada,ada@example.org,90
        Two,Bob,bob@example.org,70""",
    ),
    "ILIAS": (
        0,
        """Rolle/Status;Vorname;Nachname;Benutzername;E-Mail;Matrikelnummer
        Mitglied;Ada;One;aone;ada@example.org;1
        Mitglied;Bob;Two;btwo;bob@example.org;2""",
    ),
    "Stud.IP": (
        0,
        """Status;Anrede;Titel;Vorname;Nachname;Titel2;Nutzernamen;Privatadr;E-Mail;Anmeldedatum;Studiengänge
        autor;Frau;;Ada;One;;aone;;ada@example.org;01.03.2030;Informatik
        tutor;Herr;Dr.;Bob;Two;;btwo;;bob@example.org;01.03.2030;Physik""",
    ),
    "a registrar": (
        3,
        """Class list
        Instructor:,lead@example.org

        ID,Name,Advisor Email,Campus Email,Credits,Registration Status
        1,"One, Ada",x@example.org,ada@example.org,3.000,**Web Registered**
        2,"Two, Bob",y@example.org,bob@example.org,3.000,Enrolled
        3,"Three, Cy",y@example.org,cy@example.org,0.000,Dropped
        Total,,,3,6.000,
        Printed 2030-03-01 10:00""",
    ),
    "Name for the surname": (0, "Name,First name,Email\nOne,Ada,ada@example.org\nTwo,Bob,bob@example.org"),
    "Name for the whole": (0, "Name,First name,Email\nAda One,Ada,ada@example.org\nBob Two,Bob,bob@example.org"),
    "Nombre for the first": (
        0,
        "Nombre;Apellido(s);Dirección de correo\nAda;One;ada@example.org\nBob;Two;bob@example.org",
    ),
    "both in one heading": (0, "Nom et prénom;Courriel\nOne, Ada;ada@example.org\nTwo, Bob;bob@example.org"),
    "a language of Django's": (0, "Perenimi,Eesnimi,Aadress\nOne,Ada,ada@example.org\nTwo,Bob,bob@example.org"),
    "unknown headings": (0, "Qapla\nXa;Xb;Xc;Xd\n1;Ada One;ada@example.org;Law\n2;Bob Two;bob@example.org;Art"),
    "a shared adviser": (0, "Xa,Xb,Xc\nAda One,x@example.org,ada@example.org\nBob Two,x@example.org,bob@example.org"),
    "no header": (0, "1;One;Ada;ada@example.org\n2;Two;Bob;bob@example.org"),
    "a mail program": (0, "Ada One <ada@example.org>\nBob Two <bob@example.org>"),
    "a count below": (1, "Name,Email\nAda One,ada@example.org\nBob Two,bob@example.org\n2 students,"),
}


def read(text, into=COURSE, **choices):
    lines = "\n".join(line.lstrip(" ") for line in text.splitlines())
    return read_roster(lines.encode(), Choices(**choices), into=into)


def people(roster):
    return [(row.email, row.name) for row in roster.rows if not (row.skipped or row.error)]


@pytest.mark.parametrize("system", EXPORTS)
def test_an_export_gives_its_people_and_nothing_else(system):
    skipped, text = EXPORTS[system]
    roster = read(text)
    assert people(roster) == BOTH
    assert (sum(bool(row.skipped) for row in roster.rows), len(roster.rows)) == (skipped, skipped + 2)
    assert not any(row.credits_micros or row.group or row.role == "group_admin" for row in roster.rows)


def test_a_name_in_characters_has_its_surname_first():
    assert people(read("姓,名,メールアドレス\n学,生,ada@example.org")) == [("ada@example.org", "学生")]


def test_half_a_name_is_not_kept_in_silence():
    assert "Only a part of each name" in read("Surname,Email\nOne,ada@example.org").notes[0]


def test_a_column_of_something_else_gives_no_name():
    assert people(read("email,unit\nada@example.org,Law\nbob@example.org,Art"))[0] == ("ada@example.org", "")


@pytest.mark.parametrize("header", ["Name,Email\n", "Xa,Xb\n", ""])
@pytest.mark.parametrize("address", ["cy.example.org", "cy@example", "cy@@example.org", "cy at example.org", ""])
@pytest.mark.parametrize("place", [0, 2])
def test_a_person_with_a_mistyped_address_is_an_error_wherever_they_stand(header, address, place):
    lines = [f"{name},{email}" for email, name in BOTH]
    lines.insert(place, f"Cy Three,{address}")
    roster = read(header + "\n".join(lines))
    assert (people(roster), [row.name for row in roster.rows if row.error]) == (BOTH, ["Cy Three"])


@pytest.mark.parametrize("header", ["Campus email,Personal email", "Xa,Xb", "Email,Student email", "Email,Email"])
def test_two_columns_that_could_be_theirs_get_a_question(header):
    text = f"{header}\na@example.org,ada@example.org\nb@example.org,bob@example.org"
    asked = read(text)
    assert (asked.rows, "There are addresses in" in asked.layout.question) == ([], True)
    assert [row.email for row in read(text, columns={"2": "email"}).rows] == [email for email, _ in BOTH]


def test_an_advisers_addresses_are_not_taken_for_want_of_others():
    assert read("Name,Adviser email\nAda One,x@example.org\nBob Two,y@example.org").layout.question


@pytest.mark.parametrize(
    ("header", "amount", "is_given"),
    [
        ("email,name,credits", 3, True),
        ("EMAIL,NAME,CREDITS", 50, True),
        ("Email,Name,Credits", 3, False),
        ("Email,Major,Credits", 90, False),
        ("email,student_id,credits", 3, False),
        ("email,student_id,credits", 50, True),
    ],
)
def test_credits_are_handed_out_only_from_a_file_that_was_made_for_it(header, amount, is_given):
    text = f"{header}\nada@example.org,x,{amount}"
    guessed = read(text)
    assert (bool(guessed.rows[0].credits_micros), "course credits" in str(guessed.notes)) == (is_given, not is_given)
    assert read(text, columns={"credits": "credits"}).rows[0].credits_micros == amount * 10**6


def test_only_a_file_that_was_made_for_it_makes_groups():
    def group(header, name):
        return read(f"{header}\nada@example.org,{name}", Destination({"ml"})).rows[0].group

    assert [group("email,group", "New"), group("Email address,Groups", "New")] == ["New", ""]
    assert group("Email address,Groups", "ML") == "ML"


def test_a_choice_that_cannot_be_followed_is_refused():
    with pytest.raises(ValidationError, match="no column “Mail”, only “email”, “a”, “b”"):
        read("email,a,b\nada@example.org,1,2", columns={"Mail": "email"})
    with pytest.raises(ValidationError, match="Only one column can be the credits"):
        read("email,a,b\nada@example.org,1,2", columns={"a": "credits", "b": "credits"})
