"""Each team's own series, against values worked out from each scene."""

import random
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from apps.monitoring.tenants import series
from apps.runtimes.usage import PodName
from tests.monitoring import shipped
from tests.monitoring.scene import ANNA, BEN, CARD, CHECKED_MINUTE, GIB
from tests.support import exporters

pytestmark = pytest.mark.embedded


@pytest.fixture
def scene(scene):
    return scene.only("tenant")


def printed(*arguments):
    call_command("monitoring_rules", *arguments, stdout=(output := StringIO()))
    return output.getvalue()


@pytest.mark.parametrize(("names", "honor_labels"), [("old", False), ("new", False), ("new", True)])
def test_two_teams_on_one_card_get_their_own_numbers(scene, names, honor_labels):
    scene.dcgm(50, used=9 * GIB, honor_labels=honor_labels)
    users = {ANNA: (20, 8 * GIB, 10 * GIB), BEN: (30, GIB, 20 * GIB)}
    scene.hami(50, users, names=names, honor_labels=honor_labels)
    scene.gshare({ANNA: (0.25, 0.25)}, honor_labels=honor_labels)  # Ben's pod was not started by gShare.
    scene.expect(
        share={ANNA: 0.25, BEN: 0.5},
        card_percent={ANNA: 20, BEN: 30},
        percent={ANNA: 80, BEN: 60},
        used={ANNA: 8 * GIB, BEN: GIB},
        reserved={ANNA: 10 * GIB, BEN: 20 * GIB},
        watts={ANNA: 52.5, BEN: 105},
        joules={ANNA: 3150, BEN: 6300},
    )


def test_what_is_scraped_twice_counts_once(scene):
    for copy, names in [("1", "old"), ("2", "new")]:
        scene.dcgm(50, job=f"dcgm{copy}")
        scene.hami(50, {ANNA: (20, GIB, 10 * GIB), BEN: (30, GIB, 20 * GIB)}, names=names, job=f"hami{copy}")
        scene.gshare({ANNA: (0.25, 0.25)}, job=f"gshare{copy}")
    scene.expect(share={ANNA: 0.25, BEN: 0.5}, card_percent={ANNA: 20, BEN: 30}, watts={ANNA: 52.5, BEN: 105})


def test_shares_that_add_up_to_more_than_the_card_divide_its_power(scene):
    scene.dcgm(50)
    scene.gshare({ANNA: (0.75, 0.25), BEN: (0.25, 0.75)})
    scene.expect(share={ANNA: 0.75, BEN: 0.75}, watts={ANNA: 105, BEN: 105}, joules={ANNA: 6300, BEN: 6300})


def test_each_of_many_cards_is_divided_among_its_own_holders(scene):
    chance, expected = random.Random(7), []
    for card in range(25):
        uuid, percent = f"GPU-{card}", chance.randrange(101)
        shares = {
            PodName(f"team-{chance.randrange(3)}", f"p{card}-{n}"): chance.randint(1, 8) / 8 for n in range(card % 4)
        }
        scene.dcgm(percent, uuid=uuid)
        scene.hami(percent, {pod: (1, 1, share * CARD) for pod, share in shares.items()}, uuid=uuid)
        scene.gshare({pod: (share, share) for pod, share in shares.items() if chance.random() < 0.5}, uuid=uuid)
        for pod, share in shares.items():
            watts = (55 + 3.1 * percent) * share / max(sum(shares.values()), 1)
            expected.append(({"namespace": pod.namespace, "pod": pod.name, "UUID": uuid}, watts + 1e-7))
    scene.expect_of(f"{series.POWER} + 1e-7", expected)
    scene.expect_of(f"sum by (UUID) ({series.POWER}) > on (UUID) DCGM_FI_DEV_POWER_USAGE + 1e-9", [])
    scene.check()


def test_energy_comes_from_the_cards_counter_where_it_has_one(scene):
    scene.dcgm(50)
    counter = exporters.page([("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", {"UUID": "GPU-1"}, 8_000_000)])
    scene.scrape("dcgm", counter, growing=True)
    scene.gshare({ANNA: (0.25, 0.25)})
    scene.expect(joules={ANNA: 2000})


@pytest.mark.parametrize("honor_labels", [False, True])
def test_a_whole_card_that_dcgm_attributes_is_its_pods_and_a_free_one_is_nobodys(scene, honor_labels):
    scene.dcgm(50, used=4 * GIB, holder=ANNA, honor_labels=honor_labels)
    scene.dcgm(0, uuid="GPU-2", honor_labels=honor_labels)
    scene.expect(share={ANNA: 1}, percent={ANNA: 50}, used={ANNA: 4 * GIB}, reserved={ANNA: CARD}, watts={ANNA: 210})


def test_pods_that_take_turns_on_a_card_split_its_power_and_do_not_see_each_others_use(scene):
    scene.dcgm(50, used=4 * GIB, holder=ANNA)
    scene.dcgm(50, used=4 * GIB, holder=BEN)
    scene.expect(share={ANNA: 0.5, BEN: 0.5}, watts={ANNA: 105, BEN: 105}, percent={}, used={})


def test_mig_instances_are_their_pods_and_their_false_zero_is_ignored(scene):
    rows = [
        (f"DCGM_FI_{field}", {"UUID": "GPU-1", "GPU_I_ID": index, "namespace": pod.namespace, "pod": pod.name}, value)
        for index, (pod, active, used, free) in enumerate([(ANNA, 0.8, 1024, 9216), (BEN, 0.2, 0, 30720)])
        for field, value in [
            *[("DEV_GPU_UTIL", 0), ("PROF_GR_ENGINE_ACTIVE", active), ("DEV_POWER_USAGE", 200)],
            *[("DEV_FB_USED", used), ("DEV_FB_FREE", free)],
        ]
    ]
    scene.scrape("dcgm", exporters.page(rows))
    scene.expect(
        share={ANNA: 0.25, BEN: 0.75},
        percent={ANNA: 80, BEN: 20},
        card_percent={ANNA: 20, BEN: 15},
        used={ANNA: GIB, BEN: 0},
        watts={ANNA: 50, BEN: 150},
    )


def test_a_session_that_never_loaded_cuda_uses_nothing(scene):
    scene.hami(30, {BEN: (30, GIB, 20 * GIB)})
    scene.gshare({ANNA: (0.25, 0.25)})
    # Without dcgm-exporter there is no power, and no size of the card to work Ben's share out from.
    scene.expect(percent={ANNA: 0, BEN: 30}, used={ANNA: 0, BEN: GIB}, share={ANNA: 0.25}, watts={})


def test_all_use_of_a_whole_card_is_its_holders_even_if_hami_misses_it(scene):
    scene.hami(90, {})
    scene.gshare({ANNA: (1, 1)})
    scene.expect(percent={ANNA: 90})


def test_a_whole_card_that_hami_does_not_list_has_no_data_while_its_card_has_none(scene):
    scene.hami(None, {})
    scene.gshare({ANNA: (1, 1)})
    scene.expect(percent={})


def test_a_whole_card_is_not_zero_while_its_last_holders_series_lingers(scene):
    scene.hami(90, {BEN: (0, 0, 10 * GIB)})
    scene.gshare({ANNA: (1, 1)})
    scene.expect(percent={BEN: 0}, used={BEN: 0})


@pytest.mark.parametrize(("percent", "expected"), [(0, {ANNA: 0}), (60, {}), (None, {}), (2147483634, {})])
def test_with_dcgm_alone_a_share_is_known_only_while_its_card_does_nothing(scene, percent, expected):
    scene.dcgm(percent)
    scene.gshare({ANNA: (0.25, 0.25)})
    scene.expect(percent=expected, used={})


def test_a_share_under_mig_is_not_called_idle_for_want_of_data(scene):
    scene.dcgm(80, mig=True)
    scene.hami(0, {})
    scene.gshare({ANNA: (0.5, 0.5)})
    scene.expect(percent={}, used={}, share={ANNA: 0.5})


def test_figures_that_a_pod_made_up_are_bounded(scene):
    scene.dcgm(50)
    scene.hami(50, {ANNA: (900, GIB, 1000 * CARD), BEN: (float("nan"), GIB, CARD)})
    scene.expect(percent={ANNA: 100}, share={ANNA: 1, BEN: 1}, watts={ANNA: 105, BEN: 105})


def test_a_tenants_own_exporter_can_claim_neither_a_card_nor_a_namespace(scene):
    scene.dcgm(50)
    scene.hami(50, {BEN: (30, GIB, 20 * GIB)})
    scene.hami(99, {BEN: (99, 9 * GIB, CARD), ANNA: (1, 1, CARD)}, job="own", namespace="team-a")
    scene.dcgm(99, job="own", namespace="team-a")
    scene.expect(share={BEN: 0.5}, card_percent={BEN: 30}, watts={BEN: 105})


def test_what_a_tenants_exporter_counted_is_not_believed_once_it_has_gone(scene):
    scene.dcgm(50, holder=BEN)
    requests = ("nginx_ingress_controller_requests", {"namespace": "team-b"}, 600)
    energy = ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", {"UUID": "GPU-1"}, 500e6)
    scene.scrape("own", exporters.page([requests, energy]), namespace="team-a", growing=True)
    for labels, values in scene.inputs.items():
        if ("job", "own") in labels:
            values[CHECKED_MINUTE:] = ["stale"]
    scene.expect_of(series.REQUESTS, [])
    scene.expect(joules={BEN: 60 * 210})


def test_sessions_get_the_labels_of_their_cards_cluster_and_not_of_gshares(scene):
    scene.dcgm(50)
    scene.gshare({ANNA: (0.25, 0.25)}, cluster="control")
    scene.gshare({BEN: (1, 1)}, uuid="GPU-elsewhere", cluster="control")
    scene.expect(share={ANNA: 0.25}, watts={ANNA: 52.5})


def test_no_tenant_can_read_what_the_rules_record_on_the_way(scene):
    scene.groups = shipped.rule_groups()
    scene.dcgm(50, holder=ANNA)
    scene.expect_of('count({__name__=~".+:.+", __name__!~"(tenant|namespace|pod):.+", namespace!=""})', [])
    scene.expect_of('group by (cluster) ({__name__=~".+:.+", __name__!~"tenant:.+", cluster!=""})', [({}, 1)])
    scene.check()


def test_a_site_names_its_own_namespaces_and_labels(scene):
    rules = printed("--exporter-namespaces", "observability", "--keep-labels", "region")
    scene.groups, scene.site = shipped.load_yaml(rules)["groups"], {"region": "west"}
    scene.dcgm(50, holder=ANNA, namespace="observability")
    scene.dcgm(0, uuid="GPU-2", namespace="observability")
    scene.expect_of("cluster:gpu_count:free", [({}, 1)])
    scene.expect(watts={ANNA: 210})
    with pytest.raises(CommandError, match="not a label name"):
        printed("--keep-labels", "a)")


def test_nginxs_requests_are_counted_by_namespace_and_silence_is_zero(scene):
    scene.dcgm(50, holder=BEN)
    requests = [({"namespace": "team-a", "status": 200}, 600), ({"namespace": "team-a", "status": 500}, 60), ({}, 60)]
    page = exporters.page(("nginx_ingress_controller_requests", *row) for row in requests)
    for job, instance in [("nginx", "one"), ("nginx", "two"), ("again", "two")]:
        scene.scrape(job, page + "nginx_ingress_controller_build_info 1", instance=instance, growing=True)
    scene.expect_of(series.REQUESTS, [({"namespace": "team-a"}, 22), ({"namespace": "team-b"}, 0)])
    scene.check()


def test_traefiks_requests_go_to_the_one_namespace_that_has_the_service(scene):
    services = [("team-a", "web"), ("team-a", "b-api"), ("team-a-b", "api")]
    info = exporters.page(("kube_service_info", {"namespace": owner, "service": name}, 1) for owner, name in services)
    scene.scrape("kube-state-metrics", info, service="kube-state-metrics")
    names = ["team-a-web-80@kubernetes", "team-a-b-api-80@kubernetes"]
    page = exporters.page(("traefik_service_requests_total", {"service": name, "code": 200}, 120) for name in names)
    scene.scrape("traefik", page + "traefik_config_reloads_total 1", service="traefik", growing=True)
    scene.expect_of(series.REQUESTS, [({"namespace": "team-a"}, 2)])
    scene.check()


def test_without_an_ingress_controller_traffic_is_unknown(scene):
    scene.dcgm(50, holder=BEN)
    scene.expect_of(series.REQUESTS, [])
    scene.expect(percent={BEN: 50})
