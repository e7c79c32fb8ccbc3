"""What a person reads when their input is refused."""

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command

from apps.core.errors import describe
from apps.fleet.models import Cluster, Node
from gsharectl import output
from gsharectl.errors import Exit, Failure
from tests.support.forms import act

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_the_admin_and_commands_give_a_sentence_and_the_api_the_field(world):
    node, past, advice = Node.objects.get(), "2020-01-01T00:00", "Give a time within the next year."
    page = act(world.signed_in(world.admin), "fleet_node", "drain", node.pk, answered="yes", mode="move", at=past)
    assert (advice in page, f"at: {advice}" in page) == (True, False)
    with pytest.raises(CommandError, match=f"^{advice}$"):
        call_command("node", "drain", node.name, "--at", past)
    refused = world.api(world.admin).post(f"/api/v1/nodes/{node.pk}/drain", {"at": past})
    assert refused.json()["error"]["details"] == {"at": [advice]}


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"name": ""}, "The name cannot be blank."),
        ({"name": "x" * 999}, "Ensure the name has at most"),
        ({"tls_issuer": "Bad!"}, "Give a Kubernetes name: lower case, digits, - and dots. Check the TLS issuer."),
    ],
)
def test_a_validators_message_is_given_its_subject(db, fields, sentence):
    with pytest.raises(ValidationError) as refusal:
        Cluster(**{"name": "new", "uid": "new", **fields}).full_clean()
    assert describe(refusal.value).startswith(sentence)


def test_gsharectl_leads_with_the_problem(capsys):
    details = {"gpu": {"memory_gib": ["Give a number."]}, "non_field_errors": ["It is too large."]}
    failure = Failure(Exit.USAGE, "gpu.memory_gib: Give a number. It is too large.", "invalid", details)
    output.complain(failure, as_json=False)
    assert capsys.readouterr().err == "gsharectl: Give a number (gpu memory gib). It is too large.\n"
