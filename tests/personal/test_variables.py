import pytest

from apps.audit.models import AuditEntry
from apps.core.errors import LimitReached
from apps.core.models import IdempotencyKey, StoredSecret
from apps.core.secret_store import SecretUnreadable
from apps.personal.models import Variable
from apps.personal.services import variables
from apps.personal.services.variables import environment_of, hidden_values_of, set_variable
from apps.personal.variable_names import objection_to

pytestmark = pytest.mark.quick

PATH = "/api/v1/variables"
SECRET = "hf_s3cr3tvalue"


@pytest.fixture
def stored():
    return lambda: list(StoredSecret.objects.values())


def test_a_value_is_kept_exactly_and_shown_nowhere(world, alice, stored):
    value, admin = f" {SECRET}\r\nzwei Zeilen ü\n", world.signed_in(world.admin)
    created = world.api(alice).post(PATH, {"name": "HF_TOKEN", "value": value}, headers={"Idempotency-Key": "k"})
    assert (created.status_code, list(created.json())) == (201, ["id", "name", "hide_in_logs", "updated_at"])
    assert (environment_of(alice.pk), environment_of(world.admin.pk)) == ({"HF_TOKEN": value}, {})

    pages = [world.signed_in(alice).get("/variables/"), admin.get("/admin/personal/variable/")]
    assert all("HF_TOKEN" in page.text for page in pages)
    rows = [*Variable.objects.values(), *AuditEntry.objects.values(), *IdempotencyKey.objects.values()]
    assert SECRET not in str([rows, [page.text for page in pages], stored()])
    assert world.api(world.admin).get(PATH).json()["results"] == []


def test_replacing_and_deleting_erase_the_old_value(world, alice, stored, django_capture_on_commit_callbacks):
    api, first = world.api(alice), set_variable(alice, name="A", value="old")
    with django_capture_on_commit_callbacks(execute=True):
        replaced = api.post(PATH, {"name": "A", "value": ""})
        world.run_task("tidy")
    assert (replaced.status_code, replaced.json()["id"]) == (200, first.pk)
    assert (environment_of(alice.pk), len(stored())) == ({"A": ""}, 1)
    with django_capture_on_commit_callbacks(execute=True):
        variables.delete_variable(first, actor=alice)  # A stale row, whose value has been replaced since.
        world.run_task("tidy")
    assert (environment_of(alice.pk), stored()) == ({}, [])


def test_a_replaced_value_is_masked_until_the_run_that_has_it_ends(world, alice):
    set_variable(alice, name="HF_TOKEN", value=SECRET)
    session = world.start(alice)
    world.lab.pod_of(session).log = f"using {SECRET}"
    set_variable(alice, name="HF_TOKEN", value="hf_the_next_one")
    world.run_task("tidy")

    assert world.api(alice).get(f"/api/v1/sessions/{session.pk}/logs").data["text"] == "using (hidden)"
    world.ask("pause", session)
    world.run_task("tidy")
    assert hidden_values_of(alice.pk) == ["hf_the_next_one"]


def test_a_refusal_stores_nothing_and_repeats_no_value(world, alice, stored):
    api, browser = world.api(alice), world.signed_in(alice)
    for name, value in [("LD_PRELOAD", SECRET), (f"A={SECRET}", "x"), ("A", f"{SECRET}\0"), ("A", SECRET * 3000)]:
        answer, page = (c.post(p, {"name": name, "value": value}) for c, p in [(api, PATH), (browser, "/variables/")])
        assert (answer.status_code, page.status_code) == (400, 200)
        assert SECRET not in answer.text + page.text
    assert stored() == []


def test_the_page_undoes_what_a_browser_adds(world, alice):
    world.signed_in(alice).post("/variables/", {"name": "PEM ", "value": "one\r\ntwo\r\n"})
    assert environment_of(alice.pk) == {"PEM": "one\ntwo"}


def test_names_that_lift_limits_or_break_a_session_are_refused():
    refused = """CUDA_DISABLE_CONTROL CUDA_DEVICE_MEMORY_LIMIT CUDA_DEVICE_MEMORY_LIMIT_0 CUDA_DEVICE_SM_LIMIT
        CUDA_DEVICE_SM_LIMIT_15 CUDA_DEVICE_MEMORY_SHARED_CACHE GPU_CORE_UTILIZATION_POLICY CUDA_OVERSUBSCRIBE
        CUDA_TASK_PRIORITY ACTIVE_OOM_KILLER CUDA_REDIRECT RECORD_KERNEL_INTERVAL LD_PRELOAD ld_preload LD_AUDIT
        NVIDIA_VISIBLE_DEVICES NVIDIA_DRIVER_CAPABILITIES CUDA_VISIBLE_DEVICES AMD_VISIBLE_DEVICES HOME USER LOGNAME
        PATH VIRTUAL_ENV PYTHONHOME PYTHONUSERBASE JUPYTER_TOKEN JUPYTER_TOKEN_FILE JUPYTER_RUNTIME_DIR
        JUPYTER_CONFIG_PATH JUPYTER_PATH GSHARE_SUPERVISOR SESSION_RUN_ID 1A A-B Ä"""
    allowed = "HF_TOKEN HF_HOME PYTHONPATH GSHARE_URL GSHARE_TOKEN NVIDIA_API_KEY CUDA_DEVICE_MAX_CONNECTIONS no_proxy"
    assert [name for name in [*refused.split(), "", "A\n", "A" * 101] if not objection_to(name)] == []
    assert list(filter(objection_to, allowed.split())) == []


def test_a_name_that_is_reserved_later_is_not_injected(alice):
    set_variable(alice, name="A", value="x")
    Variable.objects.update(name="LD_PRELOAD")
    assert environment_of(alice.pk) == {}


def test_count_and_total_size_are_limited_but_replacing_still_works(alice, monkeypatch):
    for name in "ABCD":
        set_variable(alice, name=name, value="é" * 16 * 1024)
    with pytest.raises(LimitReached, match="128 KiB"):
        set_variable(alice, name="E", value="x")
    monkeypatch.setattr(variables, "MAX_VARIABLES_PER_PERSON", 4)
    set_variable(alice, name="A", value="x")
    with pytest.raises(LimitReached, match="4 variables"):
        set_variable(alice, name="E", value="x")


def test_logs_hide_long_marked_values_even_if_another_is_unreadable(alice):
    set_variable(alice, name="LOST", value="unreadable")
    Variable.objects.update(value_reference="sec_lost")
    for name, value, hide in [("A", "12345678", True), ("B", "1234567", True), ("C", SECRET, False)]:
        set_variable(alice, name=name, value=value, hide_in_logs=hide)
    assert hidden_values_of(alice.pk) == ["12345678"]
    with pytest.raises(SecretUnreadable):
        environment_of(alice.pk)


@pytest.mark.parametrize("name", ["DB_PASSWORD", "PGPASSWORD", "card_pin", "API_KEY_2", "HF_TOKEN"])
def test_a_short_value_is_hidden_if_its_name_says_that_it_is_secret_also_once_replaced(alice, name):
    assert set_variable(alice, name=name, value="hunter2").hide_in_logs
    set_variable(alice, name=name, value="4711")
    assert hidden_values_of(alice.pk) == ["hunter2", "4711"]


@pytest.mark.parametrize(("name", "value"), [("TOKENIZERS_PARALLELISM", "false"), ("USE_TOKEN", "1")])
def test_a_short_setting_is_not_said_to_be_hidden(alice, name, value):
    assert not set_variable(alice, name=name, value=value).hide_in_logs
    assert hidden_values_of(alice.pk) == []
