"""A class with a template, whose students' workspaces are served by real file servers."""

import csv
import io
import zipfile

from apps.accounts.models import Role, User
from apps.sessions.collecting.services import collections
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.session_templates.services import opening
from tests.support.world import fresh


def unzipped(response):
    assert response.status_code == 200
    with zipfile.ZipFile(io.BytesIO(b"".join(response.streaming_content))) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def rows_in(data):
    return {row["email"].partition("@")[0]: row for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig")))}


class Class:
    def __init__(self, world):
        self.world, self.lead = world, world.person("lead", role=Role.GROUP_ADMIN)
        self.template = SessionTemplate.objects.create(
            name="Lab", group=world.group, image=world.image, preset=world.preset, staff_may_collect=True
        )

    def student(self, login, files=None, *, name="", balance=100):
        """Their session, which runs and has these files in its home folder."""
        user = self.world.person(login, balance=balance)
        User.objects.filter(pk=user.pk).update(name=name)
        session = opening.open_under(self.template, user, opening.Terms(staff_may_collect=True))
        self.world.settle()
        self.write(session, files or {})
        return fresh(session)

    def home(self, session):
        return self.world.lab.file_servers.folder(session)

    def write(self, session, files):
        for path, content in files.items():
            (file := self.home(session) / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

    def collect(self, folder="hw1", **options):
        collection = collections.collect(fresh(self.template), folder, actor=self.lead, **options)
        self.sweep()
        return fresh(collection)

    def sweep(self, **passed):
        self.world.outage(**passed)
        self.world.run_task("watch_collections")

    def archive(self, collection):
        return unzipped(self.world.api(self.lead).get(f"/api/v1/collections/{collection.pk}/archive"))

    def outcomes(self, collection):
        rows = collection.submissions.values_list("user__email", "outcome")
        return {email.partition("@")[0]: outcome for email, outcome in rows}
