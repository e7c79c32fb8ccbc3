import pytest

from workers.common.control_plane import ControlPlaneAway, Refused
from workers.common.jobs import Outages

pytestmark = pytest.mark.embedded


def test_a_server_that_comes_back_refusing_is_logged_again(caplog):
    outages = Outages()
    for message, cause in [("Away.", ConnectionError()), ("Wrong token.", Refused())] * 2:
        error = ControlPlaneAway(message)
        error.__cause__ = cause
        outages.note_failure("report", "gShare", error)

    assert caplog.messages == ["Away. Trying again until it works.", "Wrong token. Trying again until it works."]
