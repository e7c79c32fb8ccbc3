import re
from dataclasses import replace
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.urls import reverse

from apps.accounts.models import User
from apps.clusters.services import maintenance
from apps.core.ids import new_id
from apps.core.management.base import ServiceCommand
from apps.core.suspension import EXPLANATION, ONLY_SUPER_ADMINS, Suspended, is_suspended
from apps.fleet.models import Cluster, Node, StorageClass
from apps.notifications.models import Notification
from apps.operations.recovery import Kind
from apps.operations.services import confirming
from apps.people.services import terms
from apps.runtimes.protocol import Rejected
from apps.sessions.models import Job, Session
from apps.sessions.parking.services import follow
from apps.sessions.services import billing, lifecycle
from apps.storage.services import volumes
from tests.health.scene import Scene
from tests.operations.backups import back_up, go_back_to
from tests.operations.jobs import submit
from tests.sessions.collecting.scene import Class
from tests.support.fake_cluster import node
from tests.support.world import PASSWORD, fresh, micros, state, wallet
from workers.table import BEAT_SCHEDULE


@pytest.fixture(autouse=True)
def _own_data_folder(settings, tmp_path):
    settings.DATA_DIR = tmp_path


def sweep_everything(world):
    for task in BEAT_SCHEDULE:
        world.run_task(task)
    world.settle()


def listed():
    return {(each.kind, each.subject) for each in confirming.review().differences}


def confirm(world, **options):
    confirming.confirm(confirming.review().code, actor=world.admin, **options)
    world.run_task("poll_clusters")
    world.settle()
    sweep_everything(world)
    world.assert_sound()


def test_newer_work_is_untouched_until_confirmed_and_its_files_are_kept_after(world, alice):
    kept, ended = world.start(alice, share=0.25), world.start(alice, share=0.25)
    revived = world.ask("terminate", world.start(alice))
    backup = back_up()
    world.advance(minutes=5)
    world.ask("pause", ended)
    world.ask("restore", revived)
    newer = world.start(alice)
    newer_run = newer.runs.get().pk
    world.outage(days=4)  # Past the time for which a terminated session's files are kept.

    go_back_to(backup)
    pods, workspaces = set(world.lab.pods), set(world.lab.workspaces)
    waiting = world.create(alice)
    sweep_everything(world)
    assert (set(world.lab.pods), set(world.lab.workspaces)) == (pods, workspaces)
    assert (state(waiting), fresh(waiting).reason) == ("queued", EXPLANATION)
    assert wallet(alice).balance_micros == micros(100)
    assert listed() == {
        (Kind.UNKNOWN_POD, newer_run),
        (Kind.UNKNOWN_CLAIM, f"{newer.namespace}/{newer.pk}"),
        (Kind.MISSING_POD, ended.pk),
        (Kind.TERMINATED, revived.pk),
    }

    confirm(world)
    assert [state(each) for each in (kept, ended, waiting)] == ["running", "paused", "running"]
    assert (newer_run in world.lab.pods, set(world.lab.workspaces)) == (False, workspaces | {waiting.pk})
    assert (ended.runs.get().charged_micros, kept.runs.get().charged_micros) == (0, micros(96))
    assert state(world.ask("restore", revived)) == "paused"


def test_an_unknown_pod_is_gone_before_its_workspace_can_get_another(world, alice):
    session = world.ask("pause", world.start(alice))
    backup = back_up()
    world.ask("resume", session)
    go_back_to(backup)
    lifecycle.resume(fresh(session), actor=alice)

    confirming.confirm(confirming.review().code, actor=world.admin)

    assert world.lab.pods == {}
    sweep_everything(world)
    assert (state(session), len(world.lab.pods)) == ("running", 1)


@pytest.mark.embedded
def test_neither_admins_nor_agents_cause_a_bill_or_a_stop_until_it_is_confirmed(world, alice):
    scene = Scene(world)
    world.run_task("keep_storage")
    StorageClass.objects.update(enabled=True, monthly_rate_micros=micros(1))
    rented = volumes.create(name="a", size_gib=10, storage_class=StorageClass.objects.get(name="shared"), actor=alice)
    session = scene.start_on_node1(alice, share=0.5)
    go_back_to(back_up())
    world.outage(days=1)
    world.run_task("poll_clusters")

    with pytest.raises(Suspended):
        maintenance.drain(session.runs.get().node, actor=world.admin)
    with pytest.raises(Suspended):
        billing.pause_with_notice(session, actor=world.admin)
    volumes.delete(fresh(rented), actor=alice)
    scene.xid(79)

    assert (state(session), wallet(alice).balance_micros) == ("running", micros(100))
    confirm(world)
    assert session.runs.last().stop_cause == "device_fault"


@pytest.mark.embedded
@pytest.mark.parametrize("progress", ["queued", "starting", "running"])
def test_a_job_that_may_have_run_never_runs_again_and_its_results_stay(world, alice, progress):
    if progress == "queued":
        Node.objects.update(cordoned=True)
    job = submit(world, alice, requeue=True, discard_workspace=True)
    behind = submit(world, alice, session=job.session_id)
    if progress == "running":
        world.settle()
    assert state(job.session) == progress
    backup = back_up()
    Node.objects.update(cordoned=False)
    for _ in range(2):
        world.settle()
        world.lab.finish(job.session)
        world.advance(seconds=5)
    assert (fresh(behind).state, len(world.lab.created)) == ("succeeded", 2)

    go_back_to(backup)
    Node.objects.update(cordoned=False)
    assert {(Kind.JOB, job.pk), (Kind.JOB, behind.pk)} <= listed()
    confirm(world)
    assert [(each.state, "may have run" in each.end_reason) for each in Job.objects.all()] == [("cancelled", True)] * 2
    assert (len(world.lab.created), state(job.session), fresh(job.session).cluster) == (2, "paused", world.cluster)


@pytest.mark.embedded
def test_jobs_that_were_held_may_have_run_too(world, alice):
    sweep = world.api(alice).post("/api/v1/sweeps", {"command": ["true"], "array": "1-2%1"}).data["id"]
    report = submit(world, alice, after_any=[sweep])
    world.settle()
    first, second = Job.objects.filter(sweep=sweep).order_by("array_index")
    backup = back_up()
    world.lab.finish(first.session)

    go_back_to(backup)

    assert listed() == {(Kind.JOB, second.pk), (Kind.JOB, report.pk)}
    confirm(world)
    assert [state(job) for job in (first, second, report)] == ["succeeded", "cancelled", "cancelled"]
    assert len(world.lab.created) == 1


@pytest.mark.embedded
def test_a_job_whose_pod_is_still_there_finishes_and_the_next_has_its_turn(world, alice):
    job = submit(world, alice)
    behind = submit(world, alice, session=job.session_id)
    world.settle()
    backup = back_up()
    world.lab.finish(job.session)
    go_back_to(backup)
    assert listed() == set()
    confirm(world)
    assert (fresh(job).state, fresh(behind).state) == ("succeeded", "running")


@pytest.mark.embedded
def test_work_that_was_cut_short_is_listed_although_its_pod_is_still_there(world, alice):
    session, job = world.start(alice, share=0.25), submit(world, alice, requeue=True)
    world.settle()
    backup = back_up()
    for each in (session, job.session):
        world.lab.crash(each, "Its folder was moved.")
    go_back_to(backup)

    assert listed() == {(Kind.MISSING_POD, session.pk), (Kind.MISSING_POD, job.session_id), (Kind.JOB, job.pk)}
    confirm(world)
    assert (state(session), fresh(job).state, len(world.lab.created)) == ("paused", "cancelled", 2)


@pytest.mark.embedded
def test_clusters_tokens_are_listed(world):
    Cluster.objects.update(agent_token_digest="0" * 64)
    go_back_to(back_up())

    assert listed() == {(Kind.CLUSTER_TOKEN, "agent")}


@pytest.mark.embedded
def test_only_super_admins_sign_in_until_it_is_confirmed(world, alice):
    def signs_in(user):
        page = Client().post(reverse("account_login"), {"login": user.email, "password": PASSWORD}, follow=True)
        return page.wsgi_request.user.is_authenticated, ONLY_SUPER_ADMINS in page.text

    boss = world.person("boss")
    User.objects.filter(pk=boss.pk).update(is_super_admin=True)
    go_back_to(back_up())

    assert (signs_in(alice), signs_in(boss)) == ((False, True), (True, False))
    confirm(world)
    assert signs_in(alice) == (True, False)


def start_as_another_gshare(world, session):
    world.outage(seconds=1)
    pod = world.lab.pod_of(session)
    ref = replace(pod.spec.ref, run_id=new_id("run"))
    world.lab.pods[ref.run_id] = replace(pod, spec=replace(pod.spec, ref=ref))
    return ref.run_id


@pytest.mark.embedded
def test_an_original_that_still_starts_pods_is_listed(world, alice):
    session = world.start(alice)
    go_back_to(back_up())

    theirs = start_as_another_gshare(world, session)

    assert listed() == {(Kind.TWIN, ""), (Kind.UNKNOWN_POD, theirs)}


@pytest.mark.embedded
@pytest.mark.parametrize("is_the_copy", [False, True])
def test_a_copy_and_its_original_leave_each_others_pods_alone_and_say_so_once(world, alice, is_the_copy):
    session = world.start(alice)
    if is_the_copy:
        go_back_to(back_up())
        confirm(world)
    theirs = start_as_another_gshare(world, session)

    world.advance(minutes=1)

    assert theirs in world.lab.pods
    assert theirs in Notification.objects.get(user=world.admin, title__startswith="Another gShare").body


@pytest.mark.embedded
def test_what_was_on_its_way_to_deletion_is_spared_and_no_rent_is_charged(world, alice):
    world.run_task("keep_storage")
    StorageClass.objects.update(enabled=True, monthly_rate_micros=micros(1))
    shared = StorageClass.objects.get(name="shared")
    rented, deleted = (volumes.create(name=name, size_gib=10, storage_class=shared, actor=alice) for name in "ab")
    expiring = world.ask("pause", world.start(alice, volumes=[deleted]))
    volumes.delete(deleted, actor=alice)
    drained, terminating = world.start(alice), world.start(alice)
    lifecycle.terminate(terminating, actor=alice)
    world.limit(max_paused_seconds=86_400)
    Session.objects.filter(pk=expiring.pk).update(expires_at=expiring.created_at + timedelta(days=1), expiry_warnings=2)
    Node.objects.update(drain_at=expiring.created_at + timedelta(days=1), drain_mode="terminate", cordoned=True)
    backup = back_up()
    world.outage(days=10)

    go_back_to(backup)
    world.outage(days=2)
    assert {kind for kind, _ in listed()} == {Kind.TERMINATING, Kind.DELETED_VOLUME, Kind.DRAIN}
    confirm(world)
    assert [state(each) for each in (expiring, drained, terminating)] == ["paused", "running", "paused"]
    assert ([ref.volume_id for ref in world.lab.volumes], fresh(rented).charged_micros) == ([deleted.pk], 0)


@pytest.mark.embedded
def test_collected_work_comes_back_and_an_end_of_term_is_not_carried_out_unasked(world):
    course = Class(world)
    session = world.ask("pause", course.student("ada", {"hw1/weights": (work := bytes(range(256)))}))
    collection = course.collect()
    terms.end_on(world.group, terms.usual_last_day(world.group), actor=course.lead)
    backup = back_up()
    terms.call_off(world.group, actor=course.lead)
    world.outage(days=20)

    assert go_back_to(backup).problems == []
    assert listed() == {(Kind.TERM_END, world.group.pk)}
    confirm(world)

    assert (fresh(world.group).term_ends_at, state(session)) == (None, "paused")
    assert session.owner.notifications.filter(title="Vision does not end as announced").exists()
    assert course.archive(collection)["ada@example.org/weights"] == work


@pytest.mark.embedded
def test_the_command_refuses_a_changed_list_and_a_silent_cluster(world, alice, monkeypatch):
    def code():
        call_command("confirm_restore", stdout=(output := StringIO()))
        return re.search(r"--code (\w+)", output.getvalue())[1]

    monkeypatch.setattr(ServiceCommand, "needs_migrated_database", False)  # The check takes longer than a test.
    session = world.start(alice)
    go_back_to(back_up())
    read = code()
    world.lab.strays.add("gshare-vision/newer")
    with pytest.raises(CommandError, match="has changed"):
        call_command("confirm_restore", "--code", read)
    world.lab.unreachable = True
    with pytest.raises(CommandError, match="No answer from lab"):
        call_command("confirm_restore", "--code", code())
    assert is_suspended()

    call_command("confirm_restore", "--code", code(), "--without", "lab")
    assert (is_suspended(), state(session)) == (False, "pausing")
    with pytest.raises(CommandError, match="No restore"):
        call_command("confirm_restore")


@pytest.mark.embedded
def test_the_page_lists_the_differences_as_text_and_confirms_them(world, alice):
    world.lab.lose_pod(world.start(alice, name="<b>mine</b>"))
    world.lab.volume_error = Rejected("The credential may not list persistentvolumeclaims.")
    go_back_to(back_up())
    browser, url = world.signed_in(fresh(world.admin)), reverse("admin:core_restore_confirm")
    assert url in browser.get(reverse("admin:core_restore_changelist")).text
    page = browser.get(url).text
    assert ("&lt;b&gt;mine" in page, "may not list persistentvolumeclaims" in page) == (True, True)

    assert "has changed" in browser.post(url, {"code": "other"}, follow=True).text
    assert world.signed_in(fresh(alice)).post(url, {"code": confirming.review().code}).status_code == 302
    assert is_suspended()
    browser.post(url, {"code": re.search(r'name="code" value="(\w+)"', page)[1]})
    assert not is_suspended()


@pytest.fixture
def parked(world, alice):
    world.set_nodes(node("node1", cards=1))
    world.park_here()
    return world.park(world.start(alice, count=1))


def test_a_session_whose_card_was_lent_in_the_backup_keeps_its_memory(world, parked):
    borrower = world.start(world.person("bob"), count=1)
    backup = back_up()
    world.ask("pause", borrower)
    world.ask("resume", parked)
    go_back_to(backup)

    confirming.confirm(confirming.review().code, actor=world.admin)
    follow.follow(parked.runs.get().pk)  # Before the borrower's run is found to be gone.
    world.settle()
    sweep_everything(world)
    assert (state(parked), state(borrower), parked.runs.count()) == ("running", "paused", 1)


def test_a_session_that_is_parked_in_an_old_backup_gets_an_hours_notice(world, parked):
    backup = back_up()
    world.outage(days=2)
    go_back_to(backup)
    confirm(world)

    world.advance(minutes=30)
    assert (state(parked), parked.runs.get().stop_cause) == ("parked", "parked_too_long")
