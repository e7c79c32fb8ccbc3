import pytest

from apps.runtimes.protocol import canonical_model

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-40GB"),
        ("NVIDIA-NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-40GB"),
        ("Tesla T4", "NVIDIA Tesla T4"),
        ("NVIDIA-Tesla T4", "NVIDIA Tesla T4"),
        (" NVIDIA  H100 80GB HBM3 ", "NVIDIA H100 80GB HBM3"),
    ],
)
def test_a_card_has_one_name_whoever_reports_it(reported, expected):
    assert canonical_model(reported) == expected
    assert canonical_model(expected) == expected
