from dataclasses import replace

import pytest

from apps.scheduling.placement import Impossible, Place, Placer, Wait, decide
from apps.scheduling.snapshot import Card
from tests.scheduling.builders import demand_of, machine, request

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_a_share_takes_the_fullest_card_that_fits():
    assert decide(request(250), [machine("a", 0, 500), machine("b", 800, 750)]) == Place("b", ("b1",))


def test_whole_cards_come_from_the_machine_with_fewest_to_spare():
    assert decide(request(1000, 2), [machine("a", 0, 0, 0, 0), machine("b", 0, 10, 0)]) == Place("b", ("b0", "b2"))


def test_cpu_work_stays_away_from_free_cards():
    assert decide(request(), [machine("a", 0), machine("b")]) == Place("b")


def test_busy_hardware_is_waited_for_and_absent_hardware_is_not():
    assert decide(request(500), [machine("a", 750)]) == Wait("Waiting for 50% of one A to come free.")
    assert isinstance(decide(request(500), [machine("a", 0, used_memory_mib=8000)]), Wait)
    assert isinstance(decide(request(1000, 2), [machine("a", 0), machine("b", 0)]), Impossible)


def test_cpu_work_prefers_even_a_much_larger_machine_without_cards():
    assert decide(request(), [machine("a", 0), machine("b", cpus=512)]) == Place("b")


def test_an_empty_fleet_asks_for_an_admin():
    placer = Placer([], demand_of(request(250)))
    assert placer.decide(request(250)) == Impossible("There is no node that you may use. An admin has to add one.")
    assert (placer.eligible(request()), placer.reach(request())) == ([], 0)


def test_any_accepted_model_will_do_but_they_are_not_mixed():
    mixed = replace(machine("m"), cards=(Card("1", "A", 1), Card("2", "B", 1), Card("3", "B", 1)))
    assert decide(request(1000, 2, "AB"), [mixed]) == Place("m", ("2", "3"))
    assert decide(request(1000, 3, "AB"), [mixed]) == Impossible(
        "No node that you may use has 3 × A or B: the most on one node is 2."
    )


@pytest.mark.parametrize("wanted", [request(250), request(cpus=64)])
def test_a_refusal_names_the_node_that_the_workspace_is_tied_to(wanted):
    tied = replace(wanted, node_names=frozenset({"home"}), has_workspace=True)
    decision = decide(tied, [machine("home"), machine("other", 0, cpus=64)])
    assert isinstance(decision, Impossible)
    assert decision.reason.endswith("The workspace is tied to home, where its files are.")


def test_requests_compete_only_for_the_same_model_on_the_same_machine():
    placer = Placer([replace(machine("m"), cards=(Card("1", "A", 1), Card("2", "B", 1))), machine("cardless")])
    for_a, for_b, for_cpu = map(placer.reach, [request(250), request(250, models="B"), request()])
    assert not for_a & for_b
    assert placer.reach(request(250, models="AB")) == for_a | for_b
    assert for_cpu.bit_count() == 3


def test_an_overbooked_machine_takes_nothing_until_it_is_released():
    placer = Placer([machine("a", 500)])
    reserved = request(1000, cpus=8), Place("a", ("a0",))
    placer.take(*reserved)
    assert isinstance(placer.decide(request(10)), Wait)
    placer.release(*reserved)
    assert placer.machines == {"a": machine("a", 500)}
    assert placer.decide(request(500)) == Place("a", ("a0",))


def test_a_flexible_request_leaves_the_model_that_others_depend_on():
    fleet = [machine("a", 0), machine("b", 0, 0, model="B")]
    flexible = request(1000, models="AB")
    assert Placer(fleet, demand_of(*[flexible] * 8)).decide(flexible).machine_id == "a"
    assert Placer(fleet, demand_of(*[flexible, request(1000)] * 4)).decide(flexible).machine_id == "b"


def test_a_request_for_many_cpus_does_not_strand_cards():
    fleet = [machine("a", 0, 0), machine("b", 0, 0, cpus=32)]
    hungry = request(1000, cpus=8)
    assert decide(hungry, fleet).machine_id == "a"
    assert Placer(fleet, demand_of(request(1000, cpus=4))).decide(hungry).machine_id == "b"


def test_a_share_leaves_the_hole_that_others_can_fill():
    fleet = [machine("a", 500, 200)]
    assert Placer(fleet, demand_of(*[request(500)] * 8)).decide(request(300)) == Place("a", ("a1",))


def test_the_last_idle_machine_is_kept_for_large_requests_unless_nothing_else_fits():
    idle = machine("idle", *[0] * 8, cpus=128)
    fleet = [idle, *(machine(f"busy{number}", 1000, 0, 0) for number in range(10))]
    small, hungry = request(1000, cpus=4), request(1000, cpus=8)
    with_large = demand_of(*[small, small, request(1000, 8, cpus=32)] * 4)
    assert Placer(fleet, demand_of(small)).decide(hungry).machine_id == "idle"
    assert Placer(fleet, with_large).decide(hungry).machine_id == "busy0"
    assert Placer([idle], with_large).decide(hungry).machine_id == "idle"
