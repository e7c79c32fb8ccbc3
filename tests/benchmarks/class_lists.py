# ruff: noqa: RUF001
"""How often the first guesses for a class list are right. Run it with `pytest -s`.

The headings are model-written and model-labelled. They came after the guessing, which must not be tuned on them.
"""

import csv
import io
from collections import Counter

import pytest

from apps.people.imports.columns import Destination
from apps.people.imports.rows import read_roster

pytestmark = pytest.mark.embedded

# After each heading is what its column holds: e the address, f the first name, l the last, n both, r both as
# “last, first”, u a login like an address, a an adviser's address, p an adviser's name, i a number, c course credits,
# and s a subject.
HEADERS = """
ukco=i|family_name=l|given_name=f|email=e|branch=s|year=c
Last name=l|First name=f|Primary email=e|School email=u|Student ID=i
Vorname=f|Nachname=l|E-Mail-Adresse=e|Studiengruppe=s
Name=n|Student Number=i|Email=e
Campus ID=i|Student Name (Last, First)=r|Units=c|Program and Plan=s|Email Address=e
SPRIDEN_ID=i|SPRIDEN_LAST_NAME=l|SPRIDEN_FIRST_NAME=f|GOREMAL_EMAIL_ADDRESS=e|CREDIT_HR=c
EMPLID=i|NAME_DISPLAY=n|EMAIL_ADDR=e|UNT_TAKEN=c
Pupil=n|Form tutor=p|Tutor e-mail=a|School e-mail=e
Candidate No=i|Forename(s)=f|Surname=l|Personal Tutor=p|University Email=e
Roll No.=i|Name of the Student=n|Branch=s|Mail ID=e|Credits=c
Timestamp=i|What is your name?=n|Your e-mail address=e|Degree=s
displayName=n|userPrincipalName=u|mail=e|department=s
Preferred Name=f|Family Name=l|NetID=u|Email=e|Credits=c
Faculty of record=p|Faculty contact=a|Enrollee=n|Contact=e
Mtknr=i|Name=l|Vorname=f|Abschluss=s|E-Mail (Uni)=e|ECTS=c
Familien- oder Nachname=l|Vorname=f|Matrikelnummer=i|eMail=e
Name, Vorname=r|Prüfer=p|Kontakt=e
N° étudiant=i|Nom d'usage=l|Prénom=f|Adresse électronique=e|Crédits=c
NOM=l|PRENOM=f|Mél=e|Filière=s
DNI=i|Apellidos, Nombre=r|Correo institucional=e|Créditos=c
Matrícula=i|Nome do Aluno=n|Curso=s|Endereço eletrônico=e
Matricola=i|Cognome=l|Nome=f|Indirizzo di posta=e|CFU=c
Studentnummer=i|Roepnaam=f|Achternaam=l|E-mailadres=e|Opleiding=s
Personnummer=i|Namn=r|E-postadress=e|Omfattning=c
Opiskelijanumero=i|Sukunimi=l|Etunimet=f|Ensisijainen sähköposti=e
Nr albumu=i|Nazwisko=l|Imiona=f|Adres e-mail=e
UČO=i|Jméno=f|Příjmení=l|Studium=s|E-mail=e
Neptun kód=i|Hallgató neve=n|Képzés=s|E-mail cím=e|Kredit=c
Nr. matricol=i|Nume=l|Prenume=f|Adresă=e
Öğrenci No=i|Adı=f|Soyadı=l|E-posta adresi=e|Danışman=p
ΑΕΜ=i|Επώνυμο=l|Όνομα=f|Διεύθυνση ηλεκτρονικού ταχυδρομείου=e
№=i|Ф.И.О. обучающегося=n|Направление=s|Эл. адрес=e
Прізвище=l|Ім'я=f|Електронна адреса=e|Куратор=p
Vardas=f|Pavardė=l|El. pašto adresas=e
Uzvārds=l|Vārds=f|E-pasts=e|Kredītpunkti=c
学号=i|姓名=n|院系=s|电子信箱=e|学分=c
学籍番号=i|氏名（ローマ字）=n|所属=s|連絡先=e|指導教員=p
학번=i|성명(영문)=n|학과=s|전자우편=e|학점=c
MSSV=i|Họ và tên đệm=l|Tên=f|Thư điện tử=e
NIM=i|Nama Mahasiswa=n|Dosen Wali=p|Surel=e|SKS=c
รหัสนักศึกษา=i|ชื่อ=f|นามสกุล=l|อีเมล=e
الرقم الجامعي=i|اسم الطالبة=n|البريد الجامعي=e|المرشد=p
ת.ז.=i|שם משפחה=l|שם פרטי=f|דואר אלקטרוני=e
شماره دانشجویی=i|نام=f|نام خانوادگی=l|رایانامه=e
Namba=i|Jina kamili=n|Barua pepe=e|Mshauri=p|Anwani ya mshauri=a
"""
FIRST = "Alfa Bravo Charlie Delta Echo Foxtrot Golf Hotel India Juliett Kilo Lima"
LAST = "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve"


def outcome(header, *, has_names_in_addresses):
    columns = [column.rsplit("=", 1) for column in header.split("|")]
    file, people = io.StringIO(), []
    csv.writer(file).writerow(heading for heading, _ in columns)
    for number, (first, last) in enumerate(zip(FIRST.split(), LAST.split(), strict=True)):
        address = f"{first}.{last}@example.org".lower() if has_names_in_addresses else f"s{number}@example.org"
        cells = {"e": address, "f": first, "l": last, "n": f"{first} {last}", "r": f"{last}, {first}", "c": 3}
        cells |= {"u": f"u{number}@id.example.org", "a": f"x{number % 3}@example.org", "i": 1000 + number}
        cells |= {"p": f"Adviser {'ABC'[number % 3]}", "s": ["Physics", "Computer Science"][number % 2]}
        csv.writer(file).writerow(cells[kind] for _, kind in columns)
        people.append((address, cells["n"]))
    roster = read_roster(file.getvalue().encode(), into=Destination(is_one_group=True))
    assert not any(row.credits_micros or row.group or row.role for row in roster.rows)
    if roster.layout.question:
        return "asked"
    assert [row.email for row in roster.rows] == [address for address, _ in people]
    if [(row.email, row.name) for row in roster.rows] == people:
        return "right"
    return "wrong name, with a warning" if "name" in str(roster.notes).lower() else "wrong name"


@pytest.mark.parametrize("has_names_in_addresses", [True, False])
def test_the_guesses(has_names_in_addresses):
    found = {
        each: outcome(each, has_names_in_addresses=has_names_in_addresses) for each in HEADERS.strip().splitlines()
    }
    print(f"\nNames in addresses: {has_names_in_addresses}. {dict(Counter(found.values()))}")
    for header, result in found.items():
        if result != "right":
            print(f"  {result}: {header}")
