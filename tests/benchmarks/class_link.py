"""A class behind one address signs in by a template's link within a minute, and each student gets a real JupyterLab."""

import base64
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from statistics import median

import pytest

from tests.end_to_end.fleet import A100, H100, runs_of
from tests.kubelab.hami import plugin
from tests.pages.reading import Page
from tests.support import lab_hami
from tests.support.lab import LabCluster
from tests.support.lab_gateway import by_port_forwarding
from tests.support.server import PASSWORD
from tests.support.visiting import Browser

STUDENTS = int(os.environ.get("GSHARE_TEST_STUDENTS", "60"))
ARRIVAL_SECONDS, MOST_SECONDS = 50, 60  # They arrive evenly, and the last has to have pressed the button in time.
PATIENCE_SECONDS = 1200
HANDOUTS = {f"week-1/part-{number}.py": f"print({number})\n" * 500 for number in range(20)}
MAKE_THE_CLASS = f"""
from apps.accounts.models import Group, Membership, User
from apps.people.services.lifecycle import create_person
known, group = User.objects.get().password, Group.objects.get(name="Course")
for number in range({STUDENTS}):
    student = create_person(User(email=f"student{{number}}@example.org", password=known), actor=None)
    Membership.objects.create(user=student, group=group)
"""


@pytest.fixture
def api(server):
    lab, splits = LabCluster(1), -(-STUDENTS // (2 * plugin.CARDS_PER_NODE))
    node1, node2 = (
        lab_hami.faulty(lab, node, splits=splits) if splits > plugin.SPLITS else nullcontext()
        for node in ("node1", "node2")
    )
    with node1, node2, by_port_forwarding(lab, server) as api:
        yield api


def prepare(server, api):
    group = api.post("/groups", {"name": "Course"})
    server.manage("shell", "--command", MAKE_THE_CLASS)
    for membership in api.results(f"/memberships?group={group['id']}&limit=200"):
        [wallet] = api.results(f"/wallets?owner={membership['user']}")
        api.post(f"/wallets/{wallet['id']}/grant", {"amount": "10"})
    api.patch(f"/presets/{api.results('/presets')[0]['id']}", {"cpus": "0.03", "memory_mib": 384})
    order = {"gpu": {"offerings": [A100, H100], "share": 0.05}, "setup_command": "cp week-1/part-0.py ready.py"}
    template = api.post("/templates", {"name": "Lab", "group": group["id"], "shared": True, "workspace_gib": 1} | order)
    files = {path: base64.b64encode(text.encode()).decode() for path, text in HANDOUTS.items()}
    api.post(f"/templates/{template['id']}/files", {"files": files})
    return template["link"]


class Student:
    """Does what a browser does, and notes how long each step took."""

    def __init__(self, number, link):
        self.email, self.link, self.browser, self.seconds = f"student{number}@example.org", link, Browser(), {}

    def attend(self, at):
        time.sleep(max(at - time.monotonic(), 0))
        page = self.send(self.browser.get(self.link), login=self.email, password=PASSWORD)
        self.seconds["Signed in, with the price shown"] = time.monotonic() - at
        assert "Start and open JupyterLab" in page.text, f"After signing in: HTTP {page.status_code}"
        page = self.send(page)
        self.pressed_at = time.monotonic()
        self.seconds["The start was accepted"] = self.pressed_at - at
        while "Refresh" not in page.headers:
            assert page.status_code == 200, f"HTTP {page.status_code}"
            assert "JupyterLab opens here by itself" in Page(page), Page(page).text
            assert time.monotonic() - at < PATIENCE_SECONDS, Page(page).text
            time.sleep(int(re.search(r'hx-trigger="every (\d+)s', page.text)[1]))
            page = self.browser.get(self.link)
        assert self.browser.open(page.headers["Refresh"].partition("url=")[2]).status_code == 200
        self.seconds["In JupyterLab, with files and setup"] = time.monotonic() - at
        assert len(self.browser.call("GET", "api/contents/week-1").json()["content"]) == len(HANDOUTS)
        assert self.browser.call("GET", "api/contents/ready.py").json()["content"] == HANDOUTS["week-1/part-0.py"]

    def send(self, page, **answers):
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
        return self.browser.post(page.url, {"csrfmiddlewaretoken": csrf, **answers})


def test_a_class_opens_its_link_within_a_minute(server, api):
    link = prepare(server, api)
    students, began = [Student(number, link) for number in range(STUDENTS)], time.monotonic()
    with ThreadPoolExecutor(STUDENTS) as threads:
        gap = ARRIVAL_SECONDS / max(STUDENTS, 60)
        visits = [threads.submit(each.attend, began + number * gap) for number, each in enumerate(students)]
    errors = [repr(each.exception()) for each in visits if each.exception()]
    sessions = api.results("/sessions?limit=200")
    requeued = sum(len(runs_of(api, session)) != 1 for session in sessions)
    all_pressed = max(getattr(each, "pressed_at", float("inf")) for each in students) - began

    print("\n| From a student's click until | Students | Median | Slowest |\n| --- | --- | --- | --- |")
    for step in dict.fromkeys(step for each in students for step in each.seconds):
        seconds = [each.seconds[step] for each in students if step in each.seconds]
        print(f"| {step} | {len(seconds)} of {STUDENTS} | {median(seconds):.1f} s | {max(seconds):.1f} s |")
    print(f"\nAll had pressed the button after {all_pressed:.0f} s.")
    print(f"Errors or lockouts: {len(errors)}. Requeued: {requeued}.")
    assert not errors, Counter(errors)
    assert (Counter(session["state"] for session in sessions), requeued) == ({"running": STUDENTS}, 0)
    assert all_pressed <= MOST_SECONDS
