import pytest

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_a_session_is_resumed_in_safe_mode_only_when_that_is_asked_for(ctl):
    ctl("start thesis --wait")
    for flag, is_safe in (("--safe-mode", True), ("", False)):
        ctl("pause thesis --wait")
        assert ctl(f"resume thesis {flag} --wait --json").json["safe_mode"] is is_safe
        assert ("safe" in ctl("show thesis").out) is is_safe
