from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.audit.access import get_visible_or_404
from apps.core import terminal
from apps.core.limits import MAX_COMMAND_BYTES, MAX_LOG_BYTES
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once
from apps.sessions import readiness
from apps.sessions.job_places import places_of
from apps.sessions.models import Job, Session
from apps.sessions.projects import outputs
from apps.sessions.services import job_output, jobs, lifecycle
from apps.sessions.stop_plans import plan_cancellation
from apps.sessions.sweep_progress import progress_of
from apps.sessions.views.spot_field import spot_field


class JobForm(forms.Form):
    command = forms.CharField(
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
        help_text="Run by bash in the home folder, unless a #! line names another program. It stops at an error.",
    )
    requeue = forms.BooleanField(required=False, label="Begin again after a drain or a node’s fault")

    def clean_command(self) -> str:
        script: str = self.cleaned_data["command"].replace("\r\n", "\n")
        if len(script.encode()) > MAX_COMMAND_BYTES:
            raise forms.ValidationError(f"A command has at most {MAX_COMMAND_BYTES:,} bytes. Put it in a script.")
        return script

    def job(self, name: str = "") -> Job:
        script = self.cleaned_data["command"]
        name = name or jobs.default_name([script])
        return Job(name=name, command=[script], requeue=self.cleaned_data["requeue"])


class OptionalJobForm(JobForm):
    """Part of the form for a new session. Without the tick its fields are hidden, so what they hold does not count."""

    as_job = forms.BooleanField(required=False, label="Run a command in place of JupyterLab")

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        self.fields["command"].required = self.is_wanted

    def clean(self) -> None:
        if not self.is_wanted:
            self.errors.clear()

    @property
    def is_wanted(self) -> bool:
        return bool(self["as_job"].data)


@signed_in
@require_safe
def job_list(request: SignedInRequest) -> HttpResponse:
    listing = paginate(request, Job.objects.filter(session__owner=request.user).one_for_each_sweep().with_runs())
    progress = progress_of([job.sweep_id for job in listing.page if job.sweep_id])
    places = places_of(job for job in listing.page if not job.sweep_id)
    rows = [(job, progress.get(job.sweep_id or ""), places.get(job.pk)) for job in listing.page]
    return render(request, "jobs/list.html", {"jobs": listing, "rows": rows})


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    job = _find(request, pk)
    is_finished = job.is_finished  # Before the log is read, so that the last refresh shows all of it.
    text, is_cut = job_output.read_for_page(job, MAX_LOG_BYTES)
    context = {"job": job, "spans": terminal.render(text), "is_cut": is_cut, "is_finished": is_finished}
    context |= {"place": places_of([job]).get(job.pk), "dependencies": readiness.dependencies_of(job)}
    context |= {"variables": sorted(job.variables.items())}
    context |= {"left_workspaces": [(each, outputs.fetch_command(each)) for each in outputs.left_workspaces(job)]}
    return render(request, "jobs/detail.html", context)


@signed_in
@require_safe
def download_log(request: SignedInRequest, pk: str) -> HttpResponse:
    job = _find(request, pk)
    headers = {"Content-Disposition": f'attachment; filename="{job.pk}.log"'}
    return HttpResponse(job_output.read_all(job), content_type="text/plain; charset=utf-8", headers=headers)


@signed_in
@require_safe_or_post
def new_job(request: SignedInRequest, pk: str) -> HttpResponse:
    session = get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)
    lifecycle.require_owner(session, request.user, "run a job in")
    form = JobForm(posted(request), initial={"spot": ((session.job and session.job.former_size) or session).spot})
    form.fields["spot"] = spot_field()
    if form.is_valid():
        with refusal_as_form_error(form):
            job, resized = form.job(), {"spot": form.cleaned_data["spot"]}
            job_id = create_once(request, lambda: jobs.submit(job, session, actor=request.user, resized=resized).pk)
            return redirect("job", job_id)
    return render(request, "jobs/new.html", {"session": session, "form": form})


@signed_in
@require_safe_or_post
def cancel(request: SignedInRequest, pk: str) -> HttpResponse:
    job = _find(request, pk)
    if request.method != "POST":
        context = {"job": job, "plan": plan_cancellation(job, request.user), "way_back": job.get_absolute_url()}
        return render(request, "jobs/cancel.html", context)
    jobs.cancel(job, actor=request.user)
    return redirect(job)


def _find(request: SignedInRequest, pk: str) -> Job:
    return get_visible_or_404(request, Job.objects.visible_to(request.user).with_runs(), pk)
