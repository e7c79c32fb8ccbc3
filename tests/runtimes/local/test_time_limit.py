import pytest

from apps.runtimes.protocol import Phase
from tests.runtimes.contract import start
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded


def test_a_session_stops_itself_at_a_limit_that_it_was_given_while_running(runtime, make_spec):
    start(runtime, spec := make_spec())

    runtime.set_time_limit(spec.ref, 1)

    wait_for(lambda: runtime.inspect(spec.ref).phase is Phase.ENDED)
    assert runtime.inspect(spec.ref).timed_out
