"""What the sandbox adds to a start on the local runtime. `make bench-sandbox` runs it."""

import time
from statistics import median

from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import Phase
from tests.runtimes.contract import new_job, new_volume, stop
from tests.runtimes.local.support import home_of, spec_factory, working_sandbox
from tests.support.waiting import wait_for

ROUNDS = 15
MOST_ADDED_SECONDS = 0.3


def seconds_to_start(runtime, root, make_spec, kind):
    spec = make_spec(job=new_job(": >begun") if kind == "job" else None, volumes=(new_volume(runtime),))
    has_begun = (home_of(root, spec) / "begun").exists
    began = time.monotonic()
    runtime.apply(spec)
    wait_for(has_begun if spec.job else lambda: runtime.inspect(spec.ref).phase is Phase.READY, interval=0.01)
    seconds = time.monotonic() - began
    stop(runtime, spec.ref, force=True)
    return seconds


def test_the_sandbox_adds_little_to_a_start(tmp_path):
    runtimes = [LocalRuntime(tmp_path), LocalRuntime(tmp_path, sandbox=working_sandbox())]
    added = []
    with spec_factory(runtimes[0]) as make_spec:
        for kind in ("job", "session"):
            pairs = [[seconds_to_start(each, tmp_path, make_spec, kind) for each in runtimes] for _ in range(ROUNDS)]
            without, within = map(median, zip(*pairs, strict=True))
            added.append(median(sandboxed - plain for plain, sandboxed in pairs))
            print(f"\nA {kind}: {without:.2f} s without, {within:.2f} s with the sandbox, {added[-1]:.2f} s added")

    assert max(added) <= MOST_ADDED_SECONDS
