"""A class of 200 behind one address signs in at the same moment, each after a typo, with the real password hash."""

import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from statistics import median

import psutil
import requests

from tests.support.server import PASSWORD

PEOPLE = 200
MOST_SECONDS = 120
MAKE_THE_CLASS = f"""
from apps.accounts.models import User
from apps.people.services.lifecycle import create_person
known = User.objects.get().password
for number in range({PEOPLE}):
    create_person(User(email=f"student{{number}}@example.org", password=known), actor=None)
"""


def cpu_seconds(server):
    return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in server.processes if each.poll() is None)


def test_a_class_gets_in(server):
    api, url = server.start().api(), f"{server.url}/accounts/login/"
    server.manage("shell", "--command", MAKE_THE_CLASS)

    def sign_in(number):
        browser = requests.Session()
        page = browser.get(url)
        for password, expected in [("a typo", "not correct"), (PASSWORD, "No sessions yet")]:
            csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
            answers = {"csrfmiddlewaretoken": csrf, "login": f"student{number}@example.org", "password": password}
            page = browser.post(url, answers)
            assert expected in page.text, page.status_code

    cpu_before = cpu_seconds(server)
    began, waits = time.monotonic(), []
    with ThreadPoolExecutor(PEOPLE) as threads:
        students = [threads.submit(sign_in, number) for number in range(PEOPLE)]
        while wait(students, timeout=1).not_done:
            asked = time.monotonic()
            api.get("/users/me")
            waits.append(time.monotonic() - asked)
    seconds, failures = time.monotonic() - began, [each.exception() for each in students if each.exception()]
    print(f"\n{PEOPLE - len(failures)} of {PEOPLE} were in after {seconds:.0f} s.")
    print(f"That took gShare {cpu_seconds(server) - cpu_before:.0f} s of CPU time.")
    print(f"Meanwhile the API answered in {median(waits):.2f} s, and in {max(waits):.1f} s at worst.")
    assert failures == []
    assert seconds < MOST_SECONDS
