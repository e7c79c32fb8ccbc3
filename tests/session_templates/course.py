from dataclasses import replace

from apps.sessions.orders import Size
from apps.sessions.session_templates.models import TemplateSession
from apps.sessions.session_templates.services import handouts, opening, templates
from tests.storage.scene import Scene
from tests.support.world import fresh


class Course(Scene):
    """A lead, a student, and a template with a quarter of a card."""

    def __init__(self, world):
        super().__init__(world)
        self.size = Size(world.gpu(share=0.25), world.preset, world.image)
        self.template = templates.create(world.group, self.size, actor=self.lead, name="Lab")
        self.link = f"/t/{self.template.pk}/"
        self.url = f"/api/v1/templates/{self.template.pk}"

    def edit(self, *, share=None, **fields):
        size = replace(self.size, gpu=self.world.gpu(share=share)) if share else None
        self.template = templates.update(self.template, actor=self.lead, size=size, **fields)

    def open(self, user=None, **options):
        session = opening.open_under(self.template, user or self.student, opening.Terms(True, True), **options)
        self.catch_up()
        return fresh(session)

    def catch_up(self):
        self.world.settle()
        self.world.run_task("watch_templates")

    def hand_out(self, files, *, replace=False):
        def add(bundle):
            for path, text in files.items():
                bundle.add(path, text.encode())

        handouts.upload(self.template, add, actor=self.lead, replace=replace)
        self.catch_up()

    def home(self, session):
        return self.world.lab.file_servers.folder(session)

    def files_in(self, session):
        home = self.home(session)
        found = (path for path in home.rglob("*") if path.is_file() and ".gshare" not in path.parts)
        return {str(path.relative_to(home)): path.read_text() for path in found}

    def row(self, user=None):
        return TemplateSession.objects.get(template=self.template, user=user or self.student)
