import pytest
from django.core.exceptions import ValidationError

from apps.catalog.references import is_under, normalize_prefix, repository_of

pytestmark = pytest.mark.quick

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("reference", "repository"),
    [
        ("ubuntu:24.04", "docker.io/library/ubuntu"),
        ("ghcr.io", "docker.io/library/ghcr.io"),
        ("pytorch/pytorch", "docker.io/pytorch/pytorch"),
        ("index.docker.io/python", "docker.io/library/python"),
        (f"GHCR.io/lab/a_b:V1@{DIGEST}", "ghcr.io/lab/a_b"),
        ("localhost:5000/a:5000", "localhost:5000/a"),
    ],
)
def test_a_reference_is_read_as_a_runtime_would(reference, repository):
    assert repository_of(reference) == repository


@pytest.mark.parametrize(
    "reference",
    [
        *("ghcr.io/lab/../x", "ghcr.io//x", "ghcr.io/lab/", "ghcr.io/Lab/x", "Host/x", "ghcr.io@other.test/x"),
        *("https://ghcr.io/x", "ghcr.io/x:1/y", "ghcr.io/x@sha256:abc", "ghcr.io/x\n", "a" * 64, DIGEST, ""),
    ],
)
def test_an_ill_formed_reference_or_an_image_id_is_refused(reference):
    with pytest.raises(ValidationError):
        repository_of(reference)


@pytest.mark.parametrize(
    ("prefix", "reference", "is_allowed"),
    [
        ("https://GHCR.io/", "ghcr.io/a/b", True),
        ("index.docker.io/pytorch/*", "pytorch/pytorch", True),
        ("ghcr.io/lab/x", "ghcr.io/lab/x:1", True),
        ("ghcr.io/lab", "ghcr.io/lab-two/x", False),
        ("ghcr.io", "ghcr.io.other.test/x", False),
        ("ghcr.io", "ghcr.io:8443/x", False),
        ("ghcr.io", "other.test/ghcr.io/x", False),
        ("docker.io/pytorch", "pytorch", False),
    ],
)
def test_a_prefix_covers_whole_components_only(prefix, reference, is_allowed):
    assert is_under(repository_of(reference), normalize_prefix(prefix)) == is_allowed
