"""Jobs on fake nodes, whose file servers are real. A test writes what a job would, in the folders that its pod has."""

import tarfile

from apps.sessions.models import Job, Sweep
from tests.sessions.projects.sending import project_of
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh

WHOLE = {"offering": A100, "count": 1}
FILES = {"train.py": "print(1)", "requirements.txt": "numpy"}
SETUP = "pip install -r requirements.txt"


class Scene:
    def __init__(self, world, person):
        self.world, self.person, self.api = world, person, world.api(person)

    def use_two_nodes(self):
        """With a card each, and storage that stays where it is."""
        self.world.lab.node_local_storage = True
        self.world.set_nodes(node("node1", cards=1), node("node2", cards=1))

    def post(self, files=FILES, **order):
        project = {"project": project_of(self.person, files).pk} if files else {}
        path = "sweeps" if "array" in order else "jobs"
        return self.api.post(f"/api/v1/{path}", {"command": ["python", "train.py"], **project, **order})

    def submit(self, files=FILES, **order):
        response = self.post(files, **order)
        assert response.status_code == 201, response.text
        self.settle()
        return (Sweep if "array" in order else Job).objects.get(pk=response.data["id"])

    def show(self, work):
        return self.api.get(f"/api/v1/{work._meta.model_name}s/{work.pk}").data

    def settle(self):
        self.world.run_task("release_jobs")
        self.world.run_task("watch_job_files")
        self.world.settle()

    def spec(self, job):
        return self.world.lab.pod_of(fresh(job).session).spec

    def path(self, job, path):
        """One of its `JobFolders`, on this machine."""
        folder, _, rest = path.partition("/")
        [mount] = [each for each in self.spec(job).volumes if each.folder == folder]
        return self.world.lab.file_servers.folder(mount.volume_id) / rest

    def folder(self, job, name):
        return self.path(job, getattr(self.spec(job).job.folders, name))

    def project_file(self, job, name):
        with tarfile.open(self.folder(job, "project")) as archive:
            return archive.extractfile(name).read().decode()

    def finish(self, job, exit_code=0, *, writes=None, into="output"):
        for name, text in (writes or {}).items():
            (path := self.folder(job, into) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.world.lab.finish(fresh(job).session, exit_code)
        self.world.advance(seconds=15)
        self.settle()

    def setup_of(self, work):
        return Job.objects.get(pk=self.show(work)["setup_job"])

    def finish_setup(self, work):
        self.finish(self.setup_of(work), writes={"env/bin/tool": "made"}, into="setup")

    def running(self, sweep):
        return list(sweep.jobs.filter(state="running").order_by("array_index"))

    def outputs(self, work):
        place = self.show(work)["outputs"]
        return texts_in(self.world.lab.file_servers.folder(place["volume"]) / place["path"])


def texts_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
