"""The real pynvml, over a stand-in for the driver's library."""

import logging
import time
from types import SimpleNamespace

import pynvml
import pytest

from apps.runtimes.health import CardCondition
from apps.runtimes.live import CardSample
from tests.workers.agent.node import LAYOUTS, MIB, MadeUpNode, session_pod
from workers.agent.cards import CardLog, Cards
from workers.agent.xids import Xid, XidListener

pytestmark = pytest.mark.embedded

A100, T4, UNIFIED = "GPU-aa11", "GPU-cc33", "GPU-cc44"
ALICE, BOB, CAROL = (session_pod(number) for number in range(3))
DRIVER_ERRORS = [
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
    pynvml.NVML_ERROR_UNINITIALIZED,
]


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.INFO, "workers")


@pytest.fixture
def cards(node):
    return Cards(node.proc)


def run_on_a100(nvml, node, pid, pod, *, mib=100, load=0):
    node.start_process(pid, pod)
    nvml.stand_in_add_process(0, pid, mib, load)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_pod_gets_the_sum_of_its_own_processes(nvml, tmp_path, layout):
    node = MadeUpNode(tmp_path, layout=layout)
    run_on_a100(nvml, node, 11, ALICE, mib=100, load=30)
    run_on_a100(nvml, node, 12, ALICE, mib=200, load=15)
    run_on_a100(nvml, node, 21, BOB, mib=500)
    run_on_a100(nvml, node, 31, None, mib=900, load=50)
    card = Cards(node.proc).read()[A100]
    assert [card.sample_of(pod.pod_uid) for pod in (ALICE, BOB, CAROL)] == [
        CardSample(A100, 45, 300 * MIB, 60),
        CardSample(A100, 0, 500 * MIB, 60),
        CardSample(A100, 0, 0, 60),
    ]


def test_a_process_that_cannot_be_traced_may_be_anyones_who_has_no_other(nvml, node, cards):
    run_on_a100(nvml, node, 11, ALICE, load=30)
    nvml.stand_in_add_process(0, 99, 100, 40)
    card = cards.read()[A100]
    assert card.sample_of(ALICE.pod_uid) == CardSample(A100, 30, 100 * MIB, 60)
    assert card.sample_of(BOB.pod_uid) == CardSample(A100, None, None, 60)


def test_an_id_that_is_used_again_goes_to_its_new_pod(nvml, node, cards):
    for pod in (ALICE, BOB):
        run_on_a100(nvml, node, 11, pod)
        assert cards.read()[A100].users == {pod.pod_uid}
        nvml.stand_in_clear_processes(0)
        cards.read()


def test_what_a_card_cannot_say_is_none_and_a_quiet_card_is_zero(nvml, node, cards):
    run_on_a100(nvml, node, 11, ALICE, mib=-1, load=30)
    nvml.stand_in_set_ecc_errors(0, 7, 2)
    readings = cards.read()
    assert [(each.condition, each.sample_of(ALICE.pod_uid)) for each in readings.values()] == [
        (CardCondition(A100, False, 60, 7, 2, 40960), CardSample(A100, 30, None, 60)),
        (CardCondition(T4, False, 62, 0, 0, 15360), CardSample(T4, 0, 0, 62)),
        (CardCondition(UNIFIED, False, 63, None, None), CardSample(UNIFIED, None, 0, 63)),
    ]


@pytest.mark.parametrize(
    "code",
    [
        pynvml.NVML_ERROR_NOT_SUPPORTED,
        pynvml.NVML_ERROR_NO_PERMISSION,
        pynvml.NVML_ERROR_INSUFFICIENT_SIZE,
        pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
        pynvml.NVML_ERROR_RESET_REQUIRED,
        pynvml.NVML_ERROR_UNKNOWN,
    ],
)
@pytest.mark.parametrize(
    ("call", "sample"),
    [
        (b"nvmlDeviceGetTemperature", CardSample(A100, 30, 100 * MIB, None)),
        (b"nvmlDeviceGetComputeRunningProcesses", CardSample(A100, 30, None, 60)),
        (b"nvmlDeviceGetProcessUtilization", CardSample(A100, None, 100 * MIB, 60)),
        (b"nvmlDeviceGetUUID", CardSample(A100)),
    ],
)
def test_a_call_that_fails_costs_only_its_own_figure(nvml, node, cards, call, sample, code):
    run_on_a100(nvml, node, 11, ALICE, load=30)
    cards.read()
    nvml.stand_in_fail(call, code)
    card = cards.read()[A100]
    assert (card.sample_of(ALICE.pod_uid), card.condition.is_lost) == (sample, False)


def test_a_card_that_falls_off_the_bus_is_reported_by_the_uuid_that_it_had(nvml, cards, caplog):
    def lost():
        return {uuid for uuid, reading in cards.read().items() if reading.condition.is_lost}

    assert lost() == set()
    nvml.stand_in_set_result(0, pynvml.NVML_ERROR_GPU_IS_LOST)
    assert lost() == lost() == {A100}
    assert caplog.text.count("Card 0 cannot be read: GPU is lost.") == 1
    nvml.stand_in_set_result(0, pynvml.NVML_SUCCESS)
    nvml.stand_in_set_count(3)
    assert lost() == {UNIFIED}


def test_a_machine_without_the_library_is_ordinary(cards, monkeypatch, caplog):
    def no_such_library(name):
        raise OSError(name)

    monkeypatch.setattr(pynvml, "nvmlLib", None)
    monkeypatch.setattr(pynvml, "CDLL", no_such_library)
    assert cards.read() is cards.read() is XidListener(retry_seconds=0).wait(0) is None
    assert caplog.messages == [
        "Carrying on without GPU figures: NVML Shared Library Not Found.",
        "Carrying on without Xids: NVML Shared Library Not Found.",
    ]


@pytest.mark.parametrize("code", DRIVER_ERRORS)
@pytest.mark.parametrize("call", [b"nvml", b"nvmlDeviceGetTemperature"])
def test_a_driver_that_goes_is_let_go_and_loses_no_card(nvml, cards, call, code):
    before = cards.read()
    nvml.stand_in_fail(call, code)
    assert cards.read() is cards.read() is None
    assert nvml.stand_in_users() == 0
    nvml.stand_in_fail(b"", 0)
    assert cards.read() == before


def test_xids_are_heard_from_a_card_that_has_since_been_lost(nvml):
    listener = XidListener(retry_seconds=0)
    assert listener.wait(0) is None
    nvml.stand_in_raise_xid(2, 31)
    nvml.stand_in_raise_xid(0, 79)
    nvml.stand_in_set_result(0, pynvml.NVML_ERROR_GPU_IS_LOST)
    nvml.stand_in_fail(b"nvmlEventSetWait", pynvml.NVML_ERROR_GPU_IS_LOST)
    assert listener.wait(0) is None
    nvml.stand_in_fail(b"", 0)
    assert [listener.wait(0) for _ in range(3)] == [Xid(T4, 31), Xid(A100, 79), None]


@pytest.mark.parametrize(
    ("call", "code"),
    [*((b"nvml", code) for code in DRIVER_ERRORS), (b"nvmlEventSetWait", pynvml.NVML_ERROR_DRIVER_NOT_LOADED)],
)
def test_listening_begins_again_when_the_driver_is_back(nvml, call, code):
    listener = XidListener(retry_seconds=0)
    listener.wait(0)
    nvml.stand_in_fail(call, code)
    assert listener.wait(0) is None
    assert nvml.stand_in_users() == 0
    nvml.stand_in_fail(b"", 0)
    nvml.stand_in_set_result(1, pynvml.NVML_SUCCESS)
    listener.wait(0)
    nvml.stand_in_raise_xid(1, 48)
    assert listener.wait(0) == Xid("GPU-bb22", 48)


def test_cards_that_have_no_events_are_said_so_once(nvml, caplog):
    nvml.stand_in_fail(b"nvmlDeviceRegisterEvents", pynvml.NVML_ERROR_NOT_SUPPORTED)
    listener = XidListener(retry_seconds=0)
    assert listener.wait(0) is listener.wait(0) is None
    assert caplog.messages == ["Carrying on without Xids: Not Supported."]


@pytest.fixture
def clock(monkeypatch):
    clock = [100]
    monkeypatch.setattr("workers.agent.cards.time", SimpleNamespace(monotonic=lambda: clock[0], time=time.time))
    return clock


def test_an_xid_is_laid_on_those_who_were_on_the_card_just_before(nvml, node, cards, clock):
    log = CardLog()

    def pods_after(seconds):
        clock[0] += seconds
        log.note(cards.read())
        return log.recent_pods(A100)

    run_on_a100(nvml, node, 11, ALICE)
    assert pods_after(1) == (ALICE.pod_uid,)
    nvml.stand_in_clear_processes(0)
    assert pods_after(1) == (ALICE.pod_uid,)
    run_on_a100(nvml, node, 21, BOB)
    assert pods_after(5) == (BOB.pod_uid,)
    nvml.stand_in_set_result(0, pynvml.NVML_ERROR_GPU_IS_LOST)
    assert pods_after(5) == (BOB.pod_uid,)
    nvml.stand_in_set_result(0, pynvml.NVML_SUCCESS)
    run_on_a100(nvml, node, 31, None)
    assert set(pods_after(1)) == {BOB.pod_uid, "no pod"}


def test_a_hung_drivers_last_figures_are_not_passed_on(nvml, cards, clock):
    log = CardLog()
    log.note(cards.read())
    assert len(log.current()) == len(log.conditions()) == 3
    clock[0] += 3
    assert (log.current(), log.conditions()) == ({}, None)
