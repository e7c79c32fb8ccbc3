"""A small campus at work. It is set up through the API alone, which every release has."""

import re

import requests

from tests.support.server import Api
from tests.support.waiting import wait_for

FIRST_PASSWORD = "given by the admin 1"
GPU = {"offering": "Simulated A100 40GB", "share": 0.25}
PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f laptop"
WRITE = "mkdir thesis && echo draft > thesis/one.txt && echo rows > volumes/course-data/set.csv && echo written"
LEAD, MEMBER, LEAVER = "lead@campus.test", "member@campus.test", "leaver@campus.test"


class Campus:
    def __init__(self, server, mail):
        self.admin = server.api()
        self.organization = self.admin.post("/organizations", {"name": "Campus"})
        self.group = self.admin.post("/groups", {"name": "Robotics", "organization": self.organization["id"]})
        twin = self.admin.post("/organizations", {"name": "campus"})  # Names that can no longer be made.
        for name, organization in [("Optics", twin), ("optics", twin), ("Optics", self.organization)]:
            self.namesake = self.admin.post("/groups", {"name": name, "organization": organization["id"]})
        self.memberships = {
            email: self._enrol(email, role)
            for email, role in [(LEAD, "group_admin"), (MEMBER, "member"), (LEAVER, "group_admin")]
        }
        self.lead, self.member, leaver = map(server.api, self.memberships)
        self._hand_out_credit()
        self.metrics_token = self.lead.post("/metrics-tokens", {"group": self.group["id"], "name": "Grafana"})
        self.leavers_token = leaver.post("/metrics-tokens", {"group": self.group["id"], "name": "At home"})
        self.lead.post("/invitations", {"email": "new@campus.test", "group": self.group["id"], "role": "member"})
        self._work()
        self.admin.patch(f"/users/{self.memberships[LEAVER]['user']}", {"is_active": False})
        self.invitation_path = wait_for(lambda: _invitation_in(mail), what="the invitation")

    def _enrol(self, email, role):
        user = self.admin.post("/users", {"email": email, "name": "Zoë 研究", "password": FIRST_PASSWORD})
        return self.admin.post("/memberships", {"user": user["id"], "group": self.group["id"], "role": role})

    def _hand_out_credit(self):
        organization, group = self.organization["id"], self.group["id"]
        self.admin.post(f"/credits/{organization}/fund", {"amount": "1000"})
        self.admin.post(f"/credits/{organization}/grant", {"recipients": [group], "amount": "200"})
        self.lead.post(f"/credits/{group}/grant", {"recipients": [MEMBER, LEAVER], "amount": "15"})
        self.lead.post(f"/credits/{group}/take-back", {"recipients": [LEAVER], "amount": "5"})
        self.admin.post(f"/wallets/{self.member.get('/wallets/me')['id']}/grant", {"amount": "3"})
        asked = self.member.post("/credit-requests", {"group": group, "amount": "50", "reason": "A deadline"})
        self.lead.post(f"/credit-requests/{asked['id']}/approve", {"amount": "20"})
        self.member.post("/credit-requests", {"group": group, "amount": "7", "reason": "Another"})
        self.lead.post("/refills", {"group": group, "amount": "1", "mode": "top_up"})
        self.lead.post("/budgets", {"group": group, "amount": "500", "mode": "block"})

    def _work(self):
        member = self.member
        member.post("/variables", {"name": "HF_TOKEN", "value": "hf_0123456789", "hide_in_logs": False})
        member.post("/ssh-keys", {"public_key": PUBLIC_KEY})
        [storage_class] = self.admin.results("/storage-classes")
        volume = member.post("/volumes", {"name": "Course data", "size_gib": 1, "storage_class": storage_class["id"]})
        member.post(f"/volumes/{volume['id']}/share", {"emails": [LEAD]})
        self.job = run(member, WRITE, gpu=GPU, volumes=[volume["id"]])
        self.session = {"id": self.job["session"]}
        self.failed_job = run(member, "echo diverged; exit 7", session=self.session["id"])
        assert (self.job["exit_code"], self.failed_job["exit_code"]) == (0, 7)
        member.wait_until(self.session, "paused")

    def member_at(self, server):
        """With the token that the release made."""
        return Api(server.url, self.member.headers["Authorization"].removeprefix("Bearer "))


def submit(api, script, **fields):
    return api.post("/jobs", {"command": ["sh", "-c", script], **fields})


def run(api, script, **fields):
    return ended(api, submit(api, script, **fields))


def ended(api, job):
    path = f"/jobs/{job['id']}"
    wait_for(lambda: api.get(f"{path}/logs")["is_complete"], interval=0.3, what=lambda: api.get(path))
    return api.get(path)


def log_of(api, job):
    return api.get(f"/jobs/{job['id']}/logs")["text"]


def signs_in(server, email, password):
    browser = requests.Session()
    page = browser.get(server.url, timeout=60)
    answers = {
        "login": email,
        "password": password,
        "csrfmiddlewaretoken": re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1],
    }
    return browser.post(page.url, answers, allow_redirects=False, timeout=60).is_redirect


def _invitation_in(mail):
    texts = (message.get_body(["plain"]).get_content() for _, message in mail.received)
    return next((found[0] for text in texts if (found := re.search(r"/invitations/\S+", text))), None)
