import ast
import re
from pathlib import Path
from unittest import mock

import pytest

from apps.runtimes import disks, relay_script
from apps.runtimes.jobs import Output
from apps.runtimes.kubernetes import output, pods, supervisor
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Phase, Unavailable
from tests.runtimes.kubernetes.samples import DRAINED, RUNNING, pod, terminated

pytestmark = pytest.mark.embedded

BEGAN = {"startedAt": "2026-03-01T10:00:00Z"}


def job_pod(state, **options):
    found = pod(state, **options)
    found["metadata"]["labels"]["gshare.io/job"] = "job_1"
    return found


@pytest.mark.parametrize(
    ("ended", "exit_code", "reason"),
    [
        (job_pod(terminated("Completed", 0, **BEGAN)), 0, "exited with code 0"),
        (job_pod(terminated("Completed", 0, **BEGAN), deleted=True), 0, "exited with code 0"),
        (job_pod(terminated("OOMKilled", 137, **BEGAN)), 137, "more memory"),
        (job_pod(terminated("Error", 143, **BEGAN), conditions=[DRAINED]), None, "evicted"),
        (job_pod(terminated("Error", 137, **BEGAN), deleted=True), None, "deleted"),
        (job_pod(terminated("Unknown", 255, **BEGAN)), None, "lost the session"),
    ],
)
def test_only_a_job_that_ended_by_itself_has_an_exit_code(ended, exit_code, reason):
    status = pods.status(ended)

    assert (status.phase, status.exit_code, status.started_at.hour) == (Phase.ENDED, exit_code, 10)
    assert reason in status.reason


def test_a_job_is_ready_as_soon_as_it_runs_and_one_that_could_not_start_never_began():
    failed = terminated("StartError", 128, message='exec: "sh": executable file not found in $PATH', **BEGAN)

    assert pods.status(job_pod(RUNNING)).phase is Phase.READY
    status = pods.status(job_pod(failed))
    assert (status.started_at, status.exit_code) == (None, None)
    assert status.reason == "The image has no `sh`, which a job needs."


def test_an_image_that_lacks_an_apps_program_is_told_which(monkeypatch):
    monkeypatch.setenv("GSHARE_REQUIRED_PROGRAMS", '{"sh": "Terminal", "no-such-program": "VS Code"}')

    message = supervisor.missing_programs()

    assert message == "The image has no `no-such-program`, which VS Code needs."
    assert pods.status(pod(terminated("Error", 127, message=message))).reason == message


def test_a_log_is_read_on_from_its_last_whole_line_in_any_time_zone():
    log = b"2026-03-01T19:00:00.5+09:00 one\n2026-03-01T19:00:00.75+09:00 \xff\rtwo\n2026-03-01T19:00:01+09:00 thr"

    first = output.parse(log, "", is_final=False)

    assert first == Output("one\n\ufffd\rtwo\n", "2026-03-01T10:00:00.750000000Z")
    assert output.query(first.cursor)["sinceTime"] == "2026-03-01T10:00:00Z"
    assert output.parse(log + b"ee", first.cursor, is_final=True).text == "three"
    assert output.parse(b"unable to retrieve container logs", "", is_final=True).text == output.GAP


@pytest.mark.parametrize("deleted", [False, True])
def test_no_log_from_a_pod_that_is_being_deleted_is_not_taken_for_an_empty_one(deleted):
    runtime = mock.Mock(_find_pod=lambda _: job_pod(terminated("Completed", 0, **BEGAN), deleted=deleted))
    runtime._log.return_value = b""

    assert KubernetesRuntime.output(runtime, ref=None) == Output("", "", is_last=not deleted)


def stamped(*seconds):
    return b"".join(b"2026-03-01T10:00:%02dZ %d\n" % (second, second) for second in seconds)


def test_a_log_says_where_lines_may_be_missing(monkeypatch):
    monkeypatch.setattr(output, "MOST_LINES", 3)
    cursor = output.parse(stamped(1), "", is_final=False).cursor

    assert output.query(cursor)["tailLines"] == "3"
    assert output.parse(stamped(1, 2, 3), cursor, is_final=False).text == "2\n3\n"
    assert output.parse(stamped(7), cursor, is_final=False).text == f"{output.GAP}7\n"
    assert output.parse(stamped(7, 8, 9), "", is_final=False).text == f"{output.GAP}7\n8\n9\n"


def test_an_answer_that_was_cut_short_is_followed_by_the_end_of_the_log(monkeypatch):
    monkeypatch.setattr(output, "MOST_BYTES", 45)

    first = output.parse(stamped(1, 22)[:45], "", is_final=True)
    rest = output.parse(stamped(59), first.cursor, is_final=True)

    assert (first.text, first.has_more, rest.text, rest.has_more) == ("1\n", True, f"{output.GAP}59\n", False)
    assert [output.query(each.cursor)["tailLines"] for each in (first, rest)] == ["256", "50000"]


@pytest.mark.parametrize("printed", [b"", b"null", b"[1]", b"[1, 2]\n[3, 4]", b'["a", 2]', b"[1e999, 2]"])
def test_nonsense_about_a_disk_is_no_reading(printed):
    with pytest.raises(Unavailable):
        disks.parse(printed, [])


def test_the_relay_runs_on_python_3_8_and_agrees_with_the_files_around_it():
    source = Path(relay_script.__file__)
    readers = [source.parent / "kubernetes/session_files/shell", source.with_name("activity_script.py")]

    ast.parse(source.read_text(), feature_version=(3, 8))
    assert [re.search(r"/dev/shm/[\w.-]+", each.read_text())[0] for each in readers] == [
        str(relay_script.SSH_STATE)
    ] * 2


@pytest.mark.parametrize(("count", "is_use"), [(2**20, True), (10_000, False)])
def test_a_copy_counts_as_use_and_an_open_connection_does_not(monkeypatch, tmp_path, count, is_use):
    monkeypatch.setattr(relay_script, "SSH_STATE", tmp_path)
    traffic = relay_script.Traffic()

    for _ in range(200):
        traffic.since -= relay_script.BUSY_SECONDS
        traffic.add(count)

    assert (tmp_path / "used").exists() == is_use
