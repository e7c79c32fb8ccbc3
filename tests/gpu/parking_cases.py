"""What has to hold of parking. real_cards.py runs it on a real card, and test_stand_in.py on a stand-in.

A subclass gives the fixtures `runtime`, `card` and `make_spec`, and a `training` that prints "midway" and its loss.
"""

import re
import time

import pytest

from apps.runtimes.parking.protocol import SELF_TEST_MIB, SelfTest, Stage
from apps.runtimes.protocol import GpuGrant, Phase, Workload
from tests.gpu.cases import python_job
from tests.runtimes.contract import run_job
from tests.runtimes.parking_cases import park, restore, self_test
from tests.support.waiting import wait_for

# From midway on it takes a step now and then, until it has been away for a while, so that no park comes too late.
LOOP = """
import time
is_waiting = WAITS
for number in range(3000):
    began = time.monotonic()
    loss = step()
    if number == 100:
        print("midway")
    if number > 100 and is_waiting:
        is_waiting = time.monotonic() - began < 1
        time.sleep(0.1)
print("loss", repr(loss), "waited in vain" if is_waiting else "")
"""
WITH_PYTORCH = """
import os
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
import torch
torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters())
def step():
    inputs = torch.randn(256, 512, device="cuda")
    loss = (model(inputs) - inputs[:, :1].sin()).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
"""


class ParkingCases:
    @pytest.fixture(autouse=True)
    def _new_enough(self, runtime):
        if obstacle := runtime.parking.support()["localhost"].obstacle:
            pytest.skip(obstacle)

    def test_the_self_test_passes(self, runtime, card):
        grant = GpuGrant((card.uuid,), SELF_TEST_MIB, 10, card.memory_mib)
        assert self_test(runtime, "localhost", grant) == SelfTest(has_passed=True)

    def test_training_that_is_parked_midway_ends_with_the_same_loss(self, runtime, make_spec, card):
        def training(*, waits):
            job = python_job(self.training + LOOP.replace("WAITS", str(waits)))
            return make_spec(job=job, gpu=GpuGrant((card.uuid,), None, 100, card.memory_mib), memory_mib=6144)

        def measured():
            return runtime.parking.card_memory(Workload(spec.ref, spec.node, (card.uuid,)))[card.uuid]

        def printed():
            return runtime.output(spec.ref).text

        runtime.apply(spec := training(waits=True))
        wait_for(lambda: "midway" in printed(), timeout=300, what=printed)
        before = measured()

        parked = park(runtime, spec, turn=1)

        assert parked.stage is Stage.PARKED, parked.reason
        assert before.own_mib != 0
        wait_for(lambda: measured().is_vacated(others_mib=0, others=0), what=measured)
        _, undisturbed = run_job(runtime, training(waits=False))  # On the card that it has left.
        time.sleep(1)
        assert "loss" not in printed()

        began = time.monotonic()
        restored = restore(runtime, spec, turn=2)

        print(f"Restored {parked.gpu_mib} MiB in {time.monotonic() - began:.2f} s")
        assert restored.stage is Stage.RESIDENT, restored.reason
        wait_for(lambda: runtime.inspect(spec.ref).phase is Phase.ENDED, timeout=300, what=printed)
        assert re.findall("loss .*", printed()) == re.findall("loss .*", undisturbed) != []
