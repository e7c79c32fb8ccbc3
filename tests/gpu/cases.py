"""What has to hold on a card. real_cards.py runs it on real ones, and test_stand_in.py on a stand-in.

A subclass gives the fixtures `runtime`, `card` and `make_spec`.
"""

import time
from datetime import UTC, datetime

import pytest

from apps.metrics.readings import Reading, card_reading
from apps.runtimes.breaches import MIB, Limit
from apps.runtimes.protocol import GpuGrant, Phase, Workload
from apps.sessions.idle.verdicts import Verdict, gpu_sign
from tests.runtimes.contract import new_job, run_job
from tests.support.waiting import wait_for

SHARE_MIB = 2048
TAKE = "import sys, time, torch\ndef take(mib): return torch.ones(mib * 2**20, dtype=torch.uint8, device='cuda')\n"
MULTIPLY = "square = torch.ones(2048, 2048, device='cuda')\n"
RESTING = f"{TAKE}held = take(768); torch.cuda.synchronize(); print('ready'); time.sleep(600)"
STEP = "(square @ square).mean().item()"
WORKING = f"{TAKE}{MULTIPLY}{STEP}; print('ready')\nwhile True: {STEP}"
GREEDY = f"""{TAKE}
torch.cuda.init()
torch.cuda.set_per_process_memory_fraction(1.0)
held = take({SHARE_MIB})
print(time.time())
time.sleep(60)
"""


def python_job(code):
    return new_job('exec python -c "$1"', code)


class CardCases:
    most_seconds_to_stop = 2

    @pytest.fixture
    def on_share(self, make_spec, card):
        def spec(code, memory_mib=SHARE_MIB):
            grant = GpuGrant((card.uuid,), memory_mib, 25 if memory_mib else 100, card.memory_mib)
            return make_spec(job=python_job(code), gpu=grant, memory_mib=6144)

        return spec

    @pytest.fixture
    def running(self, runtime, on_share):
        def start(code):
            runtime.apply(spec := on_share(code))

            def is_ready():
                printed = runtime.output(spec.ref).text
                assert runtime.inspect(spec.ref).phase is not Phase.ENDED, printed
                return "ready\n" in printed

            wait_for(is_ready, timeout=300)
            return Workload(spec.ref, spec.node, spec.gpu.uuids)

        return start

    def test_a_pytorch_job_computes_on_its_one_card(self, runtime, on_share):
        code = f"{TAKE}{MULTIPLY}print('found', torch.cuda.device_count(), (square @ square).mean().item())"

        status, printed = run_job(runtime, on_share(code, memory_mib=None))

        assert (status.exit_code, "found 1 2048.0\n" in printed) == (0, True), printed

    def test_pytorch_knows_its_share_and_raises_its_own_error(self, runtime, on_share):
        code = f"{TAKE}held = take(256)\ntry: take({SHARE_MIB})\nexcept torch.cuda.OutOfMemoryError: print('refused')"

        status, printed = run_job(runtime, on_share(code))

        assert (status.exit_code, status.breaches, "refused\n" in printed) == (0, (), True), printed

    def test_on_a_shared_card_each_has_its_own_use_and_its_own_idle_verdict(self, runtime, card, running):
        resting, working = running(RESTING), running(WORKING)
        seen = []

        def are_told_apart():
            since = datetime.now(UTC)
            time.sleep(2)  # The driver samples processes about once a second.
            usage = runtime.gpu_usage([resting, working], since=since).cards.get(card.uuid)
            seen[:] = [card_reading(card.uuid, usage, run.pod, has_other_holders=True) for run in (resting, working)]
            return [gpu_sign(Reading((each,)), since=since).verdict for each in seen] == [Verdict.IDLE, Verdict.BUSY]

        wait_for(are_told_apart, timeout=30, what=lambda: f"one idle and one busy, not {seen}")

        at_rest, at_work = seen
        assert (at_rest.own_percent, at_work.own_percent > 5) == (0, True)
        assert 0 < at_work.own_memory_bytes < at_rest.own_memory_bytes
        assert 768 * MIB < at_rest.own_memory_bytes < SHARE_MIB * MIB
        [live] = runtime.card_samples(resting.ref, [card.uuid])
        assert live.memory_bytes == at_rest.own_memory_bytes

    def test_a_process_that_passes_its_share_is_stopped_and_its_neighbour_is_not(self, runtime, on_share, running):
        neighbour = running(RESTING)

        status, printed = run_job(runtime, on_share(GREEDY))

        assert (status.exit_code, [each.limit for each in status.breaches]) == (137, [Limit.CARD_MEMORY]), printed
        assert f"[gShare: {status.breaches[0].text}]" in printed
        assert "its share is 2 GiB. For that much, choose a " in printed
        # It may have been stopped before it could say when it had the memory.
        for taken_at in [float(line) for line in printed.splitlines() if line.replace(".", "", 1).isdecimal()]:
            assert status.ended_at.timestamp() - taken_at < self.most_seconds_to_stop
        found = runtime.inspect(neighbour.ref)
        assert (found.phase, found.breaches) == (Phase.READY, ())
