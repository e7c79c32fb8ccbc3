"""The supervisor's copying of a job's output, and gShare's reading of the lines that a node makes of it."""

import os
import select
import threading

import pytest

from apps.runtimes.kubernetes import output, supervisor
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "FRAME_SECONDS", 0.01)
    monkeypatch.setattr(supervisor, "APP_EXIT_SECONDS", 60)
    with (tmp_path / "log").open("w+b", buffering=0) as file:
        yield file


def read(log):
    *lines, _ = os.pread(log.fileno(), 4096, 0).split(b"\n")
    stamped = b"".join(b"2030-01-01T00:00:%02dZ %s\n" % numbered for numbered in enumerate(lines))
    return output.parse(stamped, "", is_final=False)


def test_a_bar_shows_before_its_line_ends_and_a_program_that_is_left_behind_holds_nothing_up(log):
    copier = supervisor.JobOutput(log.fileno())
    with os.fdopen(os.dup(copier.inlet), "wb", buffering=0) as job:
        job.write(b"Loading.\n\r1/2")
        wait_for(lambda: read(log).text == "Loading.\n\r1/2")
        assert not read(log).is_last
        job.write(b"\r2/2\nno line end")
        copier.finish()

    assert (read(log).text, read(log).is_last) == ("Loading.\n\r1/2\r2/2\nno line end", True)


def test_last_words_that_come_just_after_a_silence_are_kept(log, monkeypatch):
    is_silent, real_select = threading.Event(), select.select

    def held_up_until_the_end(*arguments):
        if is_silent.is_set():
            return real_select(*arguments)
        is_silent.set()
        real_select([ending], [], [])
        return [], [], []

    ending, ended = os.pipe()
    with monkeypatch.context() as patch:
        patch.setattr(supervisor, "select", type("Select", (), {"select": held_up_until_the_end}))
        copier = supervisor.JobOutput(log.fileno())
        is_silent.wait()
        os.write(copier.inlet, b"Saved.\n")
        os.dup2(ended, copier.inlet)  # So that `finish`, in closing it, lets the wait end.
        os.close(ended)
        copier.finish()
    os.close(ending)

    assert (read(log).text, read(log).is_last) == ("Saved.\n", True)
