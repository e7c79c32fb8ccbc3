"""gShare's fences in HAMi's list of cordoned cards, which people write to as well."""

import pytest

from apps.runtimes.kubernetes import hami
from tests.runtimes.kubernetes import samples

pytestmark = pytest.mark.embedded

CORDON, OURS = "hami.io/device-cordon", "gshare.io/fenced.clu-1"


@pytest.mark.parametrize(
    ("before", "fenced", "changes"),
    [
        ({}, [], {}),
        ({}, ["b", "a"], {CORDON: "a,b", OURS: "a,b"}),
        ({CORDON: "x, y"}, ["a"], {CORDON: "a,x,y", OURS: "a"}),
        ({CORDON: "y, x"}, [], {}),
        ({CORDON: "x"}, ["x"], {}),
        ({CORDON: "a,x", OURS: "a"}, [], {CORDON: "x", OURS: None}),
        ({CORDON: "a", OURS: "a"}, [], {CORDON: None, OURS: None}),
        ({OURS: "a"}, ["a"], {CORDON: "a"}),
        ({CORDON: "a", "gshare.io/fenced.clu-2": "a"}, [], {}),
    ],
)
def test_only_our_own_entries_are_ever_lifted(before, fenced, changes):
    assert hami.cordon_changes(samples.node(annotations=before), fenced, owner="clu_1") == changes
