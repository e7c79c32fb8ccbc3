"""Which CUDA a card needs, how small a share may be, and what the shared catalogue takes for an image."""

from importlib import import_module

import pytest
from django.apps import apps

from apps.catalog import cuda
from apps.catalog.models import Image, Offering
from apps.sessions.admission import IncompatibleImage
from apps.sessions.models import Session
from tests.support.fake_cluster import node
from tests.support.world import state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

FIRST_RELEASES = {
    "12.9": ["B300 SXM6 AC", "GB300", "GB10"],
    "12.8": ["B200", "GeForce RTX 5090", "GeForce RTX 5090 D", "GeForce RTX 5070 Ti", "RTX PRO 6000 Blackwell Server"],
    "11.8": ["H20", "H20-3e", "L20", "L40S", "GeForce RTX 4090", "RTX 6000 Ada Generation", "RTX 5000 Ada Generation"],
    "11.1": ["RTX A6000", "RTX A400", "GeForce RTX 3090", "A2", "A40"],
    "11.0": ["A800-SXM4-80GB", "A100 80GB PCIe"],
    "10.0": ["Tesla T4", "Quadro RTX 5000", "Quadro RTX 4000", "GeForce RTX 2080 Ti"],
    "9.0": ["Tesla V100-SXM2-32GB", "Tesla V100S-PCIE-32GB"],
    "8.0": ["Tesla P100-PCIE-16GB", "GeForce GTX 1080 Ti"],
}


def test_current_cards_are_known_by_the_names_that_their_driver_gives():
    expected = {model: version for version, models in FIRST_RELEASES.items() for model in models}

    assert {model: cuda.first_release_for(f"NVIDIA {model}") for model in expected} == expected


@pytest.mark.parametrize(
    ("model", "refused", "need", "taken"),
    [
        ("NVIDIA GeForce RTX 5090", "12.4", "12.8 or later", "13.0"),
        ("NVIDIA Tesla V100-SXM2-32GB", "13.0", "a version before 13", "12.9"),
    ],
)
def test_an_image_too_old_or_too_new_for_its_card_is_refused(world, alice, model, refused, need, taken):
    world.set_nodes(node("node1", cards=1, model=model))

    def start(version):
        image = Image.objects.create(name=version, reference="example.org/cuda:1", cuda_version=version)
        return world.start(alice, share=0.5, offering=Offering.objects.get(gpu_model=model), image=image)

    with pytest.raises(IncompatibleImage, match=f"needs {need}"):
        start(refused)
    assert state(start(taken)) == "running"


def test_an_upgrade_fills_in_the_cards_that_were_unknown_and_leaves_what_admins_chose(db):
    before = {"NVIDIA GeForce RTX 5090": "", "NVIDIA H20": "12.0", "NVIDIA H100 PCIe": "", "NVIDIA X1": ""}
    for model, version in before.items():
        Offering.objects.create(gpu_model=model, memory_mib=1, hourly_rate_micros=1, min_cuda_version=version)

    import_module("apps.catalog.migrations.0005_cuda_of_more_cards").fill_in(apps, None)

    after = dict(Offering.objects.filter(gpu_model__in=before).values_list("gpu_model", "min_cuda_version"))
    assert after == before | {"NVIDIA GeForce RTX 5090": "12.8"}


def test_a_share_too_small_for_cuda_is_refused_with_the_least_that_will_do(world, alice):
    def ask(**shares):
        return world.api(alice).post("/api/v1/sessions", {"name": "a", "gpu": {"offering": world.a100.pk, **shares}})

    refusal = ask(share="0.018")
    assert (refusal.status_code, "a share of 0.019" in refusal.content.decode()) == (400, True)
    assert ask(share="0.019", core_share="0.01").status_code == 201


@pytest.mark.parametrize("button", [{}, {"preview": "1"}], ids=["start", "preview"])
def test_the_form_says_so_too(world, alice, button):
    answers = {"name": "a", "gpu": "share", "offering": world.a100.pk, "share": "custom", "percent": "1"}

    page = world.signed_in(alice).post("/sessions/new/", answers | button)

    assert "is 409 MiB" in page.content.decode()
    assert "1.9% of the card" in page.content.decode()
    assert not Session.objects.exists()


def test_a_session_that_already_has_a_smaller_share_still_resumes(world, alice):
    session = world.ask("pause", world.start(alice, share=0.25))
    Session.objects.update(gpu_memory_milli=10, gpu_cores_milli=10)

    assert state(world.ask("resume", session)) == "running"


@pytest.mark.parametrize("reference", ["ghcr.io/MyLab/torch:1", "docker://ubuntu:24.04", "lab/torch:", "a//b", "a b"])
def test_the_shared_catalogue_refuses_what_no_node_could_pull(world, reference):
    api = world.api(world.admin)

    made = api.post("/api/v1/images", {"name": "New", "reference": reference})
    changed = api.patch(f"/api/v1/images/{world.image.pk}", {"reference": reference})

    assert (made.status_code, changed.status_code) == (400, 400)
    assert "with its path in lower case" in made.content.decode()


def test_such_an_image_from_before_can_still_be_disabled(world):
    image = Image.objects.create(name="Old", reference="ghcr.io/MyLab/torch:1")

    assert world.api(world.admin).patch(f"/api/v1/images/{image.pk}", {"enabled": False}).status_code == 200
