from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts.models import Organization
from gsharectl.errors import Exit
from gsharectl.output import moment
from tests.bookings.helpers import book

pytestmark = pytest.mark.embedded


def test_a_weekly_class_is_booked_listed_and_cancelled_on_the_organizations_clock(ctl, world):
    Organization.objects.update(time_zone="Europe/Berlin")
    line = "book --name Class --from 2030-03-19T10:00 --to 12:00 --gpu 1/4 --model a100 --seats 8 --group Vision"

    assert ctl(f"{line} --weeks 4 --skip 2030-03-26").out == (
        "Booked 8 seats of 0.25 of one NVIDIA A100-SXM4-40GB for 2030-03-19 10:00 CET to 2030-03-19 12:00 CET, "
        "and 2 more until 2030-04-09 12:00 CEST. That holds 24.75 credits.\n"
    )
    taken = ctl(line)
    assert (taken.status, "The nearest free slot is Tue 19 Mar 2030, 12:00 to 14:00 CET" in taken.err) == (
        Exit.REFUSED,
        True,
    )
    free = ctl("bookings free --from 2030-03-19T09:00 --days 1 --model a100").out.splitlines()
    assert free[2].split()[-9:] == ["2030-03-19", "10:00", "CET", "2030-03-19", "12:00", "CET", "0", "0", "2"]
    cancelled = ctl("bookings cancel Class")
    assert "Cancelled Class for 2030-03-19 10:00 CET" in cancelled.out
    assert f"cancel {ctl('bookings --json').json[0]['id']} --following" in cancelled.err
    assert [line.split()[1] for line in ctl("bookings").out.splitlines()[1:]] == ["2030-04-02", "2030-04-09"]
    ctl("bookings cancel Class --following")
    assert (ctl("bookings --json").json, len(ctl("bookings list --all --json").json)) == ([], 3)
    assert ctl("book --from 2030-03-19T10:00 --to 12:00 --gpu 0").status == Exit.USAGE
    assert ctl("bookings feed").out.endswith("/bookings.ics\n")
    assert ctl("bookings feed --off --json").json == {"url": None}


def test_an_end_without_a_day_is_on_the_day_of_the_start_or_is_refused(ctl):
    size = "--gpu 1 --model a100"

    assert "--to 02:00 is not after 22:00" in ctl(f"book --from 2030-03-19T22:00 --to 2:00 {size}").err
    assert "--from needs a day" in ctl(f"book --from 10:00 --to 11:00 {size}").err
    assert "06:00 UTC to 2030-03-19 07:30 UTC" in ctl(f"book --from 2030-03-19T08:00+02:00 --to 9:30 {size}").out


def test_whoever_starts_on_booked_cards_reads_when_they_must_give_way(ctl, world):
    start = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=2)
    book(world, world.person("bob"), count=2, starts_at=start, ends_at=start + timedelta(hours=1))
    then = moment((start - timedelta(minutes=2)).isoformat())

    assert f"It must give way at {then}" in ctl("start thesis --gpu 1 --model a100 --wait").out
    job = ctl("run --gpu 1 --model a100 -- train").out.strip()
    world.settle()

    for target in ("thesis", job):
        assert f"Gives way at  {then}" in ctl(f"show {target}").out


@pytest.mark.parametrize("flags", ["", "--wait --timeout 2", "--follow --timeout 2"])
def test_run_says_once_when_its_job_must_give_way(ctl, world, flags):
    start = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=2)
    book(world, world.person("bob"), count=2, starts_at=start, ends_at=start + timedelta(hours=1))
    then = moment((start - timedelta(minutes=2)).isoformat())

    assert ctl(f"run --gpu 1 --model a100 {flags} -- train").err.count(f"It must give way at {then}") == 1
