"""Getting a job's files to its node before its workload is created. Its hardware waits meanwhile, and is not billed."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.fleet.services import inventory
from apps.runtimes.job_folders import CACHE_FOLDER, OUTPUTS_FOLDER, JobFolders
from apps.sessions import readiness
from apps.sessions.models import Job, Mount, Run, Sweep
from apps.sessions.projects import outputs
from apps.sessions.projects.models import Holding, JobFiles, Project, RunFolders, Setup
from apps.sessions.projects.services import volumes
from apps.sessions.projects.services.job_files import ProjectGone
from apps.sessions.services import timeline
from apps.sessions.states import RunPhase
from apps.sessions.workspaces.services import mounts
from apps.storage.models import Volume

PATIENCE = timedelta(minutes=10)  # With trouble that may pass, such as a file server whose image is still on its way.
_WHAT = {"projects": "project", "setups": "setup", "inputs": "inputs", "outputs": "earlier outputs"}


class NotYet(Exception):
    """Its argument is what the run waits for."""


def folders_for(run: Run) -> JobFolders | None:
    """None if the run has none. Raises `NotYet` until all is in place, or a `Refusal` if it never will be."""
    if (job := run.job) is None:
        return None
    files = JobFiles.of(job)
    if (planned := RunFolders.objects.filter(run=run).first()) is None:
        awaited = [each.awaited for each in readiness.dependencies_of(job) if outputs.place_of(each.awaited)]
        if not (files or awaited):
            return None
        if any(map(outputs.are_on_their_way, job.runs.exclude(pk=run.pk)[:1])):
            raise NotYet("Waiting for the outputs of its last attempt.")
        try:
            planned = _plan(run, job, awaited)
        except volumes.NoStorage:
            inventory.discover_storage(run.node.cluster_id)  # The last listing may be a minute old.
            planned = _plan(run, job, awaited)
    _require_all(planned)
    sent_at = files.project.files_time if files and files.project else None
    paths = planned.paths | {"inputs": tuple(planned.paths["inputs"])}
    return JobFolders(**paths, sent_at=sent_at, is_setup=bool(files and files.is_of_setup), may_begin_again=job.requeue)


def _require_all(planned: RunFolders) -> None:
    missing = list(planned.holdings.unfilled())
    for holding in missing:
        is_hopeless = holding.troubled_since and timezone.now() - holding.troubled_since > PATIENCE
        if not holding.is_to_erase and (holding.is_refused or is_hopeless):
            raise Refusal(f"Its {_WHAT[holding.kind]} could not be copied to its node. {holding.problem}")
        nudge("carry_job_files", holding.pk)
    if missing:
        raise NotYet("Copying its files to its node.")


@transaction.atomic
def _plan(run: Run, job: Job, awaited: list[Job | Sweep]) -> RunFolders:
    inventory.lock_fleet()
    with timeline.locked_run(run) as run:
        if run.phase != RunPhase.STARTING:
            raise NotYet("")
        if planned := RunFolders.objects.filter(run=run).first():
            return planned
        plan, paths = _Plan(run), dict[str, Any]()
        if known := JobFiles.of(job):
            files = JobFiles.objects.get(pk=known.pk)  # Another job of its sweep may have chosen the volume since.
            paths["project"] = plan.project(files) if files.has_project else ""
            paths["setup"] = plan.setup(files) if files.setup_key or files.is_of_setup else ""
            paths["output"] = "" if files.is_of_setup else plan.output(job, files)
        paths["inputs"] = [plan.input(work, place) for work in awaited if (place := outputs.place_of(work))]
        planned = RunFolders.objects.create(run=run, paths=paths)
        planned.holdings.add(*plan.holdings)
        return planned


@dataclass
class _Plan:
    """Each of its public methods returns a path for `JobFolders`, and mounts the volume that this is on."""

    run: Run
    holdings: list[Holding] = field(default_factory=list)
    _cache: Volume | None = None
    _mounted: Volume | None = None  # The one that has `OUTPUTS_FOLDER`.

    def project(self, files: JobFiles) -> str:
        if not (files.project_id and Project.objects.filter(pk=files.project_id).update(used_at=timezone.now())):
            raise ProjectGone("Its project is no longer kept.")
        return self._hold(f"projects/{files.project_id}.tar", project_id=files.project_id)

    def setup(self, files: JobFiles) -> str:
        if (setup := files.setup) is None or not (files.is_of_setup or setup.state == Setup.State.READY):
            raise Refusal("What its setup made was lost while it waited. Run it again, and the setup runs again too.")
        return self._hold(setup.path, setup=setup)

    def output(self, job: Job, files: JobFiles) -> str:
        if files.volume is None or files.volume.deleted_at:
            files.volume = volumes.for_outputs(self.run)
            files.save(update_fields=["volume"])
        path = outputs.path_of(job)
        if folder := self._mount(files.volume, read_only=False):
            return f"{folder}/{path}"
        has_run = job.runs.exclude(pk=self.run.pk).exclude(seen_at=None).exists()
        own = {"written_by": self.run, "filled_at": None if has_run else timezone.now()}
        return self._hold(f"outputs/{self.run.pk}", home=files.volume, home_path=path, **own)

    def input(self, work: Job | Sweep, place: outputs.Place) -> str:
        if place.volume.deleted_at:
            raise Refusal(f"The outputs of {work.pk} are in the volume “{place.volume}”, which is deleted.")
        if folder := self._mount(place.volume, read_only=True):
            return f"{folder}/{place.path}"
        version = f"{(work.ended_at or timezone.now()).timestamp():.6f}"  # A sweep may be retried.
        return self._hold(f"inputs/{work.pk}-{version}", home=place.volume, home_path=place.path)

    def _mount(self, volume: Volume, *, read_only: bool) -> str:
        """Return its folder, or "" if the run cannot have it."""
        if volume in self.run.session.chosen_volumes:
            return mounts.give_paths(self.run.session)[volume.pk]
        if self._mounted is None and volumes.can_mount(self.run, volume):
            Mount.objects.create(run=self.run, volume=volume, folder=OUTPUTS_FOLDER, read_only=read_only)
            unused = Volume.objects.filter(pk=volume.pk, namespace="")  # One that its owner made for this.
            nodes = None if volume.any_node else [self.run.node.name]
            unused.update(namespace=self.run.namespace, claimed_gib=volume.size_gib, nodes=nodes)
            self._mounted = volume
        return OUTPUTS_FOLDER if self._mounted == volume else ""

    def _hold(self, path: str, **source: Any) -> str:
        if self._cache is None:
            self._cache = volumes.cache_for(self.run)
            Mount.objects.create(run=self.run, volume=self._cache, folder=CACHE_FOLDER, read_only=False)
        anew = {"used_at": timezone.now(), "problem": "", "troubled_since": None, "is_refused": False}
        holding, _ = Holding.objects.update_or_create(cache=self._cache, path=path, defaults=anew | source)
        self.holdings.append(holding)
        return f"{CACHE_FOLDER}/{path}"
