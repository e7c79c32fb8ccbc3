"""The trace reader and `replay_trace`, on made-up traces."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from apps.scheduling import replay, trace_tables, traces
from apps.scheduling.trace_tables import BadTrace
from apps.scheduling.traces import TracePod, read_pods

pytestmark = pytest.mark.embedded

NODES = "sn,cpu_milli,memory_mib,gpu,model\nbig,64000,65536,8,A\nsmall,16000,16384,2,B\nplain,8000,8192,0,\n"
HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli"
PODS = f"{HEADER},gpu_spec,creation_time,scheduled_time\nhalf,1000,512,1,500,B|A|B,7,\ncpu,100,64,0,0,,8,9\n"


@pytest.fixture
def save(tmp_path):
    def save(content, name="pods.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def run(save):
    def run(*options, nodes=NODES, pods=PODS):
        out, err = StringIO(), StringIO()
        files = "--nodes", save(nodes, "nodes.csv"), "--pods", save(pods)
        call_command("replay_trace", *files, *options, stdout=out, stderr=err)
        assert "Placing" in err.getvalue()
        return json.loads(out.getvalue()) if "--json" in options else out.getvalue()

    return run


@pytest.mark.parametrize("policy", ["default", "fgd", "best-fit", "bestfit", "best_fit"])
def test_halves_fill_the_fleet_under_every_policy(run, policy):
    result = run("--json", "--policy", policy)
    assert (result["allocated_percent"], result["allocated_percent_at_130"], result["refused"]) == (100, 100, 6)
    assert result["decisions_per_second"] > 0


def test_what_cannot_be_packed_is_not_counted(run):
    assert "at 100% arrived: 60.00%" in run(pods=f"{HEADER}\nawkward,1,1,1,600\n")


def test_pods_for_an_unknown_model_are_dropped(run):
    assert run("--json", pods=f"{HEADER},gpu_spec\np,1,1,1,1000,Z\n")["allocated_percent"] == 0


def test_a_list_that_asks_for_too_much_is_cut_down(run):
    assert run("--json", pods=HEADER + "\np,1,1,1,1000" * 50)["arrivals"] == 13


def test_the_seed_alone_decides_the_result(run):
    pods = HEADER + "".join(f"\np,1000,1,1,{milli}" for milli in (130, 370, 610, 840))
    first, again, other = (run("--json", "--seed", seed, pods=pods) | {"decisions_per_second": 0} for seed in "112")
    assert first == again
    assert first["allocated_percent"] != other["allocated_percent"]


@pytest.mark.parametrize(
    "content",
    [
        PODS,
        PODS.encode("utf-8-sig"),
        PODS.encode("utf-16"),
        PODS.replace("\n", "\r\n"),
        PODS.replace("\n", "\r"),
        PODS.replace(",", " , "),
        PODS.replace(HEADER, HEADER.upper()).replace("500", '"500.0"'),
        PODS.replace("512", "5.12E+02"),
        f"\n{PODS},,,\n\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(save, content):
    assert read_pods(save(content)) == [
        TracePod("half", 1000, 512, 1, 500, frozenset("AB"), created=7),
        TracePod("cpu", 100, 64, 0, 0, created=8, scheduled=9),
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pods": ""}, "needs a header"),
        ({"pods": NODES}, "Missing: name, num_gpu, gpu_milli"),
        ({"pods": PODS.replace(",", ";")}, "with commas between columns"),
        ({"pods": f"Our pods\n{PODS}"}, "a header as its first line"),
        ({"pods": HEADER}, "no rows"),
        ({"pods": f"{HEADER},name\np,1,1,1,1,q"}, "line 1: the header names a column twice"),
        ({"pods": f"{HEADER}\n\np,1.000,1,1,500"}, "line 3: cpu_milli is '1.000'"),
        ({"pods": f"{HEADER}\np,1,-1,1,500"}, "line 2: memory_mib is '-1'"),
        ({"pods": f"{HEADER}\np,1,1,1,1001"}, "from 0 to 1000"),
        ({"pods": f"{HEADER}\np,1,1,1,0"}, "gpu_milli is 0"),
        ({"pods": f"{HEADER}\np,1,1,2,500"}, "takes them whole"),
        ({"pods": f"{HEADER}\np,1,000,1,1,500"}, "line 2: it has 6 values"),
        ({"pods": f"{HEADER}\np,1,1"}, "line 2: it has 3 values"),
        ({"pods": f'{HEADER}\n"p,1,1,1,500'}, "line 2: this is not valid CSV"),
        ({"pods": f"{HEADER}\né,1,1,1,500".encode("latin-1")}, "line 2: this is not UTF-8"),
        ({"pods": f"{HEADER}\np,1,1,0,0"}, "No pod asks for a GPU"),
        ({"nodes": NODES + "big,1,1,1,A"}, "line 5: the node big is listed twice"),
        ({"nodes": NODES + "new,1,1,1,"}, "line 5: model is empty"),
        ({"nodes": NODES.replace(",8,A", ",0,").replace(",2,B", ",0,")}, "No node has a card"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(run, files, message):
    with pytest.raises(CommandError, match=message):
        run(**files)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (trace_tables, "MAX_FILE_MIB", "larger than"),
        (traces, "MAX_NODES", "at most 0 rows"),
        (traces, "MAX_PODS", "at most 0 rows"),
        (traces, "MAX_MODELS", "at most 0 models"),
        (replay, "MAX_ARRIVALS", "Use fewer nodes"),
    ],
)
def test_each_limit_refuses(run, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(CommandError, match=message):
        run()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadTrace, match=r"absent\.csv cannot be read"):
        read_pods(tmp_path / "absent.csv")
