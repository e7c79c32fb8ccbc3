"""Giving a job or a sweep what came with it. The caller holds the fleet lock."""

from dataclasses import replace

from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.scheduling.placement import Impossible, Place
from apps.sessions.capacity import Fleet
from apps.sessions.models import Job, Session, Sweep
from apps.sessions.projects.models import Holding, JobFiles, Project, Setup
from apps.sessions.projects.services import volumes
from apps.sessions.projects.shipments import Shipment


class ProjectGone(Refusal):
    code = "project_gone"


def choose_cluster(session: Session, sized: Session, shipment: Shipment, fleet: Fleet) -> None:
    """What a setup makes is only of use where it was made. So its jobs are tied to a cluster before it runs."""
    if not shipment.setup or session.cluster_was_chosen or (session.cluster and session.namespace):
        return
    request = fleet.request_of(sized)
    if isinstance(decision := fleet.book.decide(request), Place):
        cluster = fleet.clusters[fleet.machines[decision.machine_id].cluster]
    elif isinstance(decision, Impossible):
        return  # Admission says why.
    else:
        reach = {pk: fleet.book.placer.reach(replace(request, clusters=frozenset({pk}))) for pk in request.clusters}
        cluster = min(
            (fleet.clusters[pk] for pk in sorted(reach)),
            key=lambda each: (not reach[each.pk], each.is_local, each.role == "standby", -reach[each.pk].bit_count()),
        )
    for each in (session, sized):
        each.cluster, each.cluster_was_chosen = cluster, True
    if not session._state.adding:
        session.save(update_fields=["cluster", "cluster_was_chosen"])


def attach(work: Job | Sweep, sized: Session, shipment: Shipment) -> None:
    """For one that was just saved. A sweep always gets a folder for outputs, since its workspaces are erased."""
    if not (shipment.project or shipment.setup or isinstance(work, Sweep)):
        return
    volumes.check_room_for_outputs(sized)
    _fill(JobFiles(job=work) if isinstance(work, Job) else JobFiles(sweep=work), sized, shipment)


def shipment_with(sweep: Sweep, project: Project) -> Shipment:
    """What the sweep would have come with, had it had this project. It needs no lock."""
    files, job = JobFiles.objects.filter(sweep=sweep).first(), sweep.jobs.first()
    if not (files and files.has_project and job):
        raise ValidationError({"project": "It was submitted without a project, so there is none to replace."})
    shared = {name: value for name, value in job.variables.items() if name not in sweep.setting_names}
    return Shipment.of(project, files.setup_command, files.setup_patterns, shared)


def prepare_retry(sweep: Sweep, indexes: set[int | None], sized: Session, shipment: Shipment) -> None:
    """For the jobs with these indexes, which get the shipment's project if it has one. A failed setup runs again."""
    if (files := JobFiles.objects.filter(sweep=sweep).first()) is None:
        return
    ran_with = {job.array_index: files.project_id_of(job) for job in sweep.jobs.only("array_index", "sweep")}
    project_id = shipment.project.pk if shipment.project else files.project_id
    files.earlier_projects = {
        str(index): earlier for index, earlier in ran_with.items() if index not in indexes and earlier != project_id
    }
    if files.has_project and not shipment.project:
        _renew(files.project_id)
    if files.setup and files.setup.state == Setup.State.FAILED:
        files.setup = None
        nudge("release_jobs")
    _fill(files, sized, shipment)


def _fill(files: JobFiles, sized: Session, shipment: Shipment) -> None:
    if shipment.project:
        _renew(shipment.project.pk)
        files.project, files.has_project = shipment.project, True
    if shipment.inputs:
        files.setup_command, files.setup_key = shipment.setup, shipment.setup_key(sized)
        files.setup_variables, files.setup_has_volumes = shipment.inputs.variables, shipment.inputs.may_read_volumes
        files.setup_patterns, files.setup = list(shipment.patterns), usable_setup(files.setup_key)
        nudge("release_jobs")  # Which begins it, if there is none.
    files.save()


def usable_setup(key: str) -> Setup | None:
    found = Setup.objects.filter(key=key).exclude(state=Setup.State.FAILED)
    return next(
        (each for each in found if each.state == Setup.State.RUNNING or Holding.objects.within_reach(each)), None
    )


def _renew(project_id: str | None) -> None:
    if not (project_id and Project.objects.filter(pk=project_id).update(used_at=timezone.now())):
        raise ProjectGone("Its project is no longer kept. Send the folder again, with --workdir.")
