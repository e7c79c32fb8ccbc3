"""What a run gets from its session's template, and following its setup command through the run's log."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.core.tasks import for_each, nudge
from apps.fleet import runtimes
from apps.personal.services.variables import environment_of
from apps.runtimes import setup_command, setup_script
from apps.runtimes.protocol import RuntimeFailure
from apps.sessions.models import Run, RunQuerySet
from apps.sessions.services import logs, timeline
from apps.sessions.services.redaction import redacted
from apps.sessions.session_templates.models import SetupState, TemplateSession
from apps.sessions.states import RunPhase

PATIENCE = timedelta(seconds=setup_script.FILES_SECONDS + setup_script.TIME_LIMIT_SECONDS + 60)


def prepare(run: Run) -> dict[str, str]:
    """Return the variables of a run that is about to be created, and note whether it is to run a setup command."""
    session = run.session
    if (link := getattr(session, "from_template", None)) is None:
        # Or staff could hand out a file that reads them, and then delete the template.
        return {} if session.is_from_staff else environment_of(session.owner_id)
    template, row = link.template, TemplateSession.objects.filter(pk=link.pk)
    variables: dict[str, str] = (
        environment_of(session.owner_id) if link.has_own_variables else {}
    ) | template.variables
    if link.setup_state == SetupState.SUCCEEDED and link.setup_digest == template.setup_digest:
        return variables
    if not template.setup_command or run.job_id or session.is_in_safe_mode:
        row.update(setup_state="", setup_output="")
        return variables
    row.update(setup_state=SetupState.RUNNING, setup_digest=template.setup_digest, setup_output="")
    edition = link.awaited_edition
    return variables | setup_command.variables(template.setup_command, digest=template.setup_digest, edition=edition)


def nudge_due() -> None:
    if _setting_up().exists():
        nudge("follow_setups")


def follow_all() -> None:
    for_each(_setting_up().values_list("pk", flat=True), _follow)


def _setting_up() -> RunQuerySet:
    return Run.objects.live().filter(
        phase=RunPhase.RUNNING, session__from_template__setup_state=SetupState.RUNNING, node__cluster__last_error=""
    )


def _follow(run_id: str) -> None:
    if (run := _setting_up().select_related("node__cluster", "session").filter(pk=run_id).first()) is None:
        return
    try:
        ending = setup_command.ending_in(logs.live_log(run, runtimes.runtime_for(run.node.cluster)))
    except RuntimeFailure:
        return
    if ending:
        _finish(run, *ending)
    elif run.ready_at and timezone.now() - run.ready_at > PATIENCE:
        _finish(run, 1, "gShare did not see it end.")


@transaction.atomic
def _finish(run: Run, exit_code: int, output: str) -> None:
    session = timeline.lock_session(run.session_id)
    state = SetupState.FAILED if exit_code else SetupState.SUCCEEDED
    row = TemplateSession.objects.filter(session=session, setup_state=SetupState.RUNNING)
    if not _setting_up().filter(pk=run.pk).exists():
        return
    row.update(setup_state=state, setup_output=redacted(output, run))
    if exit_code:
        timeline.note(session, f"Its template's setup command failed with exit code {exit_code}.")
    else:
        timeline.note(session, "Its template's setup command has finished.")
