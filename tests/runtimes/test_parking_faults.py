"""Each way in which the driver is known to refuse or to fail, on real processes and the stand-in."""

import json
import os
import signal
import subprocess
import sys

import pytest

from apps.runtimes.parking import driver_script, orders, processes_script, protocol
from apps.runtimes.parking.processes_script import Declined, Driver, Processes, Ruined
from apps.runtimes.parking.protocol import ParkStatus, Stage
from apps.runtimes.protocol import Unavailable
from tests.gpu.driver import CARD, ON_CARD, build_stand_ins
from tests.support import needs
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

PLENTY_MIB = 10**6
# As HAMi's library does, it answers for the driver's names whichever library they are looked up in.
HOOK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
static int hooked(void) { return 999; }
void *dlsym(void *library, const char *name) {
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return strcmp(name, "cuInit") && strncmp(name, "nvml", 4) ? real(library, name) : hooked;
}
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return build_stand_ins(tmp_path_factory.mktemp("driver"))


class Run:
    def __init__(self, home, libraries):
        self.home, self.programs = home, []
        self.environment = {"HOME": str(home), "LD_LIBRARY_PATH": str(libraries)}
        self.driver = Driver(driver_script.__file__, self.environment)
        # A share, since the stand-in's card also shows what other tests' processes hold.
        self.processes = Processes(self.driver, [CARD], 2048, lambda: [each.pid for each in self.programs])

    def start(self, code="x = OnCard(7)"):
        """It prints `x` for each line that it is sent."""
        source = f"{ON_CARD}\nimport mmap, sys\n{code}\nprint()\nfor _ in sys.stdin: print(x.read())"
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        program = subprocess.Popen([sys.executable, "-uSc", source], env=self.environment, text=True, **pipes)
        self.programs.append(program)
        assert program.stdout.readline(), program.stderr.read()
        return program

    def scene(self, text):
        (self.home / "stand-in").write_text(text)


@pytest.fixture
def run(tmp_path, libraries):
    yield (run := Run(tmp_path, libraries))
    run.driver.close()
    for program in run.programs:
        program.kill()
        program.communicate()


def answer_of(program):
    print(file=program.stdin, flush=True)
    return program.stdout.readline()


def mapping(path):
    return f"f = open({str(path)!r}, 'w+'); f.truncate(1); m = mmap.mmap(f.fileno(), 1); x = OnCard(7)"


def suspend(program):
    program.send_signal(signal.SIGSTOP)
    os.waitpid(program.pid, os.WUNTRACED)


def test_what_is_known_to_break_a_checkpoint_is_declined_and_nothing_is_harmed(run, tmp_path):
    def declined(program):
        with pytest.raises(Declined) as why:
            run.processes.park(PLENTY_MIB)
        program.send_signal(signal.SIGCONT)
        assert (answer_of(plain), answer_of(program)) == ("7\n", "7\n")
        program.kill()
        program.wait()
        return str(why.value)

    plain = run.start()
    assert "draws with OpenGL" in declined(run.start(mapping(tmp_path / "libnvidia-eglcore.so.580")))
    shared = f"/dev/shm/nccl-{os.getpid()}"
    assert "as NCCL does" in declined(run.start(f"{mapping(shared)}; import os; os.unlink({shared!r})"))
    suspend(stopped := run.start())
    assert "is suspended" in declined(stopped)
    run.scene("cards 2")
    assert "has several cards open" in declined(run.start())


@pytest.mark.parametrize(
    ("code", "scene", "words"),
    [
        ("x = OnCard(7, managed=True)", "", r"The checkpoint of the process .* error 801 \(not supported\)"),
        ("x = OnCard(7)", "lock_kills 1", "was lost while it was being locked"),
        ("x = OnCard(7)", "checkpoint_ms 600000", "hung or crashed"),
        ("x = OnCard(7)", "restore 2", r"The restore of the process .* error 2 \(out of memory\)"),
    ],
)
def test_a_failure_midway_is_final_and_says_what_happened(run, monkeypatch, code, scene, words):
    if "hung" in words:
        monkeypatch.setattr(processes_script, "COPY_SECONDS", 0.1)
        monkeypatch.setattr(processes_script, "SLOWEST_MIB_PER_SECOND", float("inf"))
    run.start(code)
    run.scene(scene)

    def round_trip():
        run.processes.park(PLENTY_MIB)
        run.processes.restore()

    with pytest.raises(Ruined, match=words):
        round_trip()


def test_a_restore_outlives_what_a_person_does_meanwhile(run):
    ended, stopped = run.start(), run.start()
    run.processes.park(PLENTY_MIB)
    ended.kill()
    ended.wait()
    suspend(stopped)
    os.kill(run.driver.pid, signal.SIGKILL)  # As `pkill python` does.
    os.waitpid(run.driver.pid, 0)

    run.processes.restore()

    os.waitpid(stopped.pid, os.WUNTRACED)
    stopped.send_signal(signal.SIGCONT)
    assert answer_of(stopped) == "7\n"


def test_a_newcomer_is_stopped_if_it_is_slow_to_park_or_there_is_no_room_and_a_mere_look_is_not(run, monkeypatch):
    def is_stopped(program):
        run.processes.guard()
        return wait_for(program.poll) == -signal.SIGKILL and "Resume it, and try again" in program.stderr.read()

    run.processes.park(0)
    looking = run.start(f"d = open({str(run.home / 'nvidia0')!r}, 'w')")
    monkeypatch.setattr(processes_script, "NEWCOMER_SECONDS", 60)
    large = run.start("x = OnCard(7, mib=32)")
    run.processes.guard()
    assert run.processes.has_newcomers()
    monkeypatch.setattr(processes_script, "ALL_NEWCOMERS_MIB", processes_script.NEWCOMER_MIB + 16)
    assert is_stopped(run.start())

    monkeypatch.undo()
    monkeypatch.setattr(processes_script, "NEWCOMER_SECONDS", 0.2)
    run.scene("checkpoint_ms 600000")
    assert is_stopped(run.start())

    run.processes.restore()
    assert (answer_of(large), looking.poll()) == ("7\n", None)


def test_the_drivers_own_calls_are_made_although_a_library_has_taken_over_their_names(run, tmp_path):
    compile_it = [needs.program("cc"), "-x", "c", "-", "-shared", "-fPIC", "-o", tmp_path / "hook.so"]
    subprocess.run(compile_it, input=HOOK, text=True, check=True)
    program = run.start()
    run.environment["LD_PRELOAD"] = str(tmp_path / "hook.so")
    with pytest.raises(AssertionError, match="cuInit gave 999"):
        run.start()

    run.processes.park(PLENTY_MIB)
    run.processes.restore()

    assert answer_of(program) == "7\n"


def test_the_helper_keeps_to_the_margins_that_gshare_reserves():
    assert processes_script.CONTEXT_MIB == protocol.CONTEXT_MIB
    assert processes_script.ALL_NEWCOMERS_MIB < protocol.HOST_MARGIN_MIB


@pytest.mark.parametrize(
    "answer", [b"", b"[]", b'{"mib": [1e999]}', b"[" * 10**5, b'{"stage": "gone", "mib": []}'], ids=range(5)
)
def test_a_forged_answer_is_no_answer(answer):
    with pytest.raises(Unavailable):
        orders.parse(answer)


def test_a_forged_answer_is_kept_within_bounds():
    forged = {"stage": "parked", "turn": -1, "mib": [-5, 10**30], "reason": "a\0\ud800" + "b" * 999, "is_wanted": 1}

    found = orders.parse(json.dumps(forged).encode())

    assert found == ParkStatus(Stage.PARKED, 2**31 - 1, 2**20, 2**20, "a" + "b" * 297, is_wanted=True)
