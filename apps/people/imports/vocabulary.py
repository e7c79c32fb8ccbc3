# ruff: noqa: RUF001
"""The words of course systems and registrars. They make only first guesses, which the preview can change."""

import gettext
import re
from collections import defaultdict
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path

from django.contrib import auth

from apps.accounts.models import Role
from apps.people.imports.cells import key_of, resembles_address, words_of

SKIP = "skip"  # In place of a role, for rows that are to be left out.


class Meaning(StrEnum):
    IGNORE = "ignore"
    EMAIL = "email"
    NAME = "name"
    FIRST_NAME = "first_name"
    LAST_NAME = "last_name"
    ROLE = "role"
    STATUS = "status"
    GROUP = "group"
    CREDITS = "credits"


NAMES = {Meaning.NAME, Meaning.FIRST_NAME, Meaning.LAST_NAME}

# What else a heading can say.
LOGIN = "login"
SOMEONE_ELSE = "someone_else"
NO_NAME = "no_name"


def _keys(text: str) -> set[str]:
    return {key_of(word) for word in text.split()}


OWN_HEADINGS = _keys("email name firstname lastname surname group role credits")

_STUDENT = _keys("""
    student students learner participant participants pupil attendee member
    studierende studierender studentin teilnehmer teilnehmerin teilnehmende kursmitglied mitglied schüler
    étudiant étudiante élève apprenant estudiante alumno alumna estudante aluno aluna studente studentessa
    deelnemer cursist studenta opiskelija studerende hallgató öğrenci mahasiswa студент студента учащийся
    学生 學生 受講者 履修者 학생 수강생
""")
_FILLERS = _STUDENT | _keys("s of the de del des der du do da di l legal official primary sortable")
_HEADINGS: dict[str, set[str]] = {
    Meaning.NAME: _keys("""
        name names fullname displayname person nom nomcomplet nombre nombres nombrecompleto nome nomecompleto nominativo
        naam volledigenaam namn navn nimi név nume jméno adsoyad adısoyadı nama namalengkap họtên họvàtên
        фио піб ονοματεπώνυμο 姓名 学生姓名 學生姓名 氏名 学生氏名 名前 이름 성명 שם שםמלא الاسم اسمالطالب नाम
    """),
    Meaning.FIRST_NAME: _keys("""
        first firstname firstnames fname givenname givennames forename forenames vorname vornamen prénom prénoms
        primeironome nomepróprio voornaam roepnaam förnamn fornavn etunimi imię imiona křestníjméno meno keresztnév
        utónév prenume ad adı ime имя імя όνομα 名 名字 שםפרטי الاسمالأول
    """),
    Meaning.LAST_NAME: _keys("""
        last lastname lname surname familyname nachname familienname zuname nomfamille apellido apellidos
        primerapellido segundoapellido apellidopaterno apellidomaterno sobrenome apelido cognome cognoms achternaam
        efternamn etternavn efternavn sukunimi nazwisko příjmení priezvisko vezetéknév soyad soyadı prezime
        фамилия прізвище επώνυμο 姓 姓氏 성 שםמשפחה اسمالعائلة
    """),
    Meaning.ROLE: _keys("""
        role roles courserole rolename rolle rollen rol ruolo papel função rola rooli szerep роль роли 角色 ロール 역할
    """),
    Meaning.GROUP: _keys("""
        group groups groupname gruppe gruppen groupe groupes grupo grupos gruppo gruppi groep grupa группа
    """),
    Meaning.CREDITS: _keys("credits credit"),
}
_EMAIL_STEMS = _keys("""
    mail correo correu courriel epost sähköposti postaelettronica почт пошт メール 邮箱 邮件 郵件 信箱 메일 بريد דואל
""")
_LOGIN_STEMS = _keys("""
    login username userid userprincipal netid upn eppn benutzer nutzer kennung anmeldename usuario usuário utilisateur
    identifiant gebruiker логин
""")
_SOMEONE_ELSE_STEMS = _keys("""
    instructor teacher lecturer professor profesor professeur advisor adviser supervisor tutor tuteur mentor parent
    guardian emergency manager dozent betreuer lehrer lehrend eltern enseignant docent orientador преподавател
    教員 教师 导师 교수
""")
_NO_NAME_STEMS = _keys("""
    course class section team major program department faculty school college institution city country campus title
    comment note topic project subject studien fach kurs bemerkung anrede titel middle preferred
""")

_ROLES: dict[str, str] = {
    **dict.fromkeys(_STUDENT | _keys("studentenrollment autor"), Role.MEMBER),
    **dict.fromkeys(_keys("groupadmin grouplead lead"), Role.GROUP_ADMIN),
    **dict.fromkeys(_keys("guest observer observerenrollment gast invité invitado ospite"), Role.GUEST),
    **dict.fromkeys(_keys("studentview studentviewenrollment teststudent demostudent"), SKIP),
}
_STAFF = _keys("""
    teacher editingteacher noneditingteacher instructor lecturer professor ta teachingassistant assistant tutor tutorin
    grader designer teacherenrollment taenrollment dozent dozentin lehrende trainer trainerin kursadministrator
    kurstutor enseignant profesor docente docent
""")
_ENROLLED = _keys("""
    enrolled registered webregistered active zugelassen angemeldet aktiv inscrit inscrito matriculado iscritto
""")
_NOT_ENROLLED = _keys("""
    dropped drop withdrawn withdrew cancelled canceled deleted suspended inactive waitlisted waitlist waiting
    abgemeldet storniert warteliste abgelehnt désinscrit baja retirado ritirato
""")
_NO_PERSON = _keys("""
    pointspossible points maxpoints date average classaverage mean median count sum total totals subtotal grandtotal
    studenttest teststudent demostudent endofreport summe gesamt anzahl durchschnitt mittelwert punkte datum
    möglichepunkte moyenne promedio totale totaal итого всего 合計 合计 总计 平均 합계 평균
""")


@lru_cache(maxsize=1024)
def hint_of(heading: str) -> str:
    """A `Meaning`, one of the other things that a heading can say, or nothing."""
    if len(heading) > 100 or resembles_address(heading):
        return ""
    key = key_of(heading)
    for hint, stems in [(SOMEONE_ELSE, _SOMEONE_ELSE_STEMS), (Meaning.EMAIL, _EMAIL_STEMS), (LOGIN, _LOGIN_STEMS)]:
        if any(stem in key for stem in stems):
            return hint
    bare = re.sub(r"\([^()]*\)", "", heading)
    if meaning := _meaning_of(bare):
        return meaning
    parts = set(map(_meaning_of, re.split(r"[/,|&+]| (?:and|und|et|en|[eyiaи]) ", bare.casefold()))) - {""}
    if len(parts) == 1:  # The same in two languages.
        return parts.pop()
    if parts and parts <= NAMES:
        return Meaning.NAME
    return NO_NAME if any(stem in key for stem in _NO_NAME_STEMS) else ""


def _meaning_of(heading: str) -> str:
    words = words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))
    telling = "".join(word for word in words if word not in _FILLERS)
    if not telling:
        return Meaning.NAME if _STUDENT.intersection(words) else ""
    known = (meaning for meaning, keys in _HEADINGS.items() if keys & {telling, "".join(words)})
    return next(known, "") or _translated().get("".join(words), "")


@cache
def _translated() -> dict[str, str]:
    """Django has these in some ninety languages. A word whose meaning depends on the language is left out."""
    english = {"first name": Meaning.FIRST_NAME, "last name": Meaning.LAST_NAME, "name": Meaning.NAME}
    english["email address"] = Meaning.EMAIL
    found: defaultdict[str, set[str]] = defaultdict(set)
    for path in Path(auth.__file__).parent.glob("locale/*/LC_MESSAGES/django.mo"):
        with path.open("rb") as file:
            catalogue = gettext.GNUTranslations(file)
        for heading, meaning in english.items():
            found[key_of(catalogue.gettext(heading))].add(meaning)
    # Many languages call the first name just “name”, and the other columns then settle it.
    settled = {key: each - {Meaning.FIRST_NAME} if Meaning.NAME in each else each for key, each in found.items()}
    return {key: each.pop() for key, each in settled.items() if len(each) == 1}


def role_for(value: str) -> str:
    """A role, `SKIP` or nothing. Teaching staff are members, since a word of another system must not make a lead."""
    key = key_of(re.sub(r"[*/:_]in(nen)?$", "", value))
    return str(_ROLES.get(key, Role.MEMBER if key in _STAFF else ""))


def is_staff(value: str) -> bool:
    return role_for(value) == Role.MEMBER and key_of(value).removesuffix("in") in _STAFF


def is_status(value: str) -> bool:
    return key_of(value) in _ENROLLED or has_left(value)


def has_left(status: str) -> bool:
    return not _NOT_ENROLLED.isdisjoint([*words_of(status), key_of(status)])


def is_label(text: str) -> bool:
    """Such as a gradebook has in place of a name."""
    words = [word for word in words_of(text) if not word.isdigit()]
    return "".join(words) in _NO_PERSON or words[:1] == ["total"]


def names_students(heading: str) -> bool:
    return not _STUDENT.isdisjoint(words_of(heading))
