"""Arrays and times are read as the manual of Slurm's sbatch describes them."""

import json
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError

from apps.sessions import result_files
from apps.sessions.sweep_plans import Array, parse_array, plan
from apps.sessions.time_formats import parse_time_limit

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


@pytest.mark.parametrize(
    ("text", "indexes", "max_parallel"),
    [
        ("0-15", range(16), None),
        ("0,6,16-32", [0, 6, *range(16, 33)], None),
        ("0-15:4", [0, 4, 8, 12], None),
        ("0-15%4", range(16), 4),
        ("1-7:2,10%2", [1, 3, 5, 7, 10], 2),
        ("5", [5], None),
        ("[3, 1-3]%2", [1, 2, 3], 2),
        ("1-1000", range(1, 1001), None),
    ],
)
def test_an_array_gives_its_indexes(text, indexes, max_parallel):
    assert parse_array(text) == Array(tuple(indexes), max_parallel)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("12-1", "counts upwards"),
        ("1-9:0", "steps of 1"),
        ("1-4%0", "from 1 up"),
        ("1-4%2,7", "What follows %"),
        ("1..4", "no index or range"),
        ("-1", "no index or range"),
        ("1,,2", "no index or range"),
        ("4:2", "no index or range"),
        ("0-1000", "at most 1,000"),
        ("0-999999999", "at most 1,000"),
        ("1000000001", "An index is from 0"),
    ],
)
def test_a_bad_array_is_refused(text, problem):
    with pytest.raises(ValidationError, match=problem):
        parse_array(text)


def test_a_grids_last_variable_changes_fastest():
    settings = plan(None, {"lr": ["0.1", "0.01"], "bs": ["8", "16"]}).settings

    assert {index: tuple(each.values()) for index, each in settings.items()} == {
        1: ("0.1", "8"),
        2: ("0.1", "16"),
        3: ("0.01", "8"),
        4: ("0.01", "16"),
    }


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[("90", 5400), ("10:30", 630), ("1:30:00", 5400), ("2-12", 216000), ("1-2:03", 93780), ("1-0:0:5", 86405)],
        *[("48:00:00", 172800), ("90m", 5400), ("1.5h", 5400), ("1h30m", 5400), ("1d 2h", 93600), ("120s", 120)],
    ],
)
def test_a_time_is_read_as_slurm_reads_it_or_by_its_units(text, seconds):
    assert parse_time_limit(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["0", "0-00:00:00", "UNLIMITED", "infinite", "-1"])
def test_slurms_ways_to_ask_for_no_limit(text):
    assert parse_time_limit(text) is None


@pytest.mark.parametrize("text", ["", "soon", "1:2:3:4", "1.5", "-5", "30m1h", "30s", "367d", "99999999-99999999"])
def test_a_bad_time_is_refused(text):
    with pytest.raises(ValidationError):
        parse_time_limit(text)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (b'{"loss": 0.25, "ok": true, "note": null}', {"loss": 0.25, "ok": True, "note": None}),
        (b'{"val": {"acc": 1}, "shape": [2, 3]}', {"val.acc": 1, "shape": "[2, 3]"}),
        (b'{"loss": NaN, "norm": 1e999}', {"loss": "NaN", "norm": "Infinity"}),
        (b"0.93\n", {"result": 0.93}),
        (b'{"a\\u0000": "\\ud800"}', {"a\ufffd": "\ufffd"}),
        ('{"größe": 1}\r\n'.encode("utf-8-sig"), {"größe": 1}),
        ('{"größe": 1}'.encode("utf-16"), {"größe": 1}),
    ],
)
def test_results_are_flat_values_that_any_database_takes(content, values):
    assert result_files.parse(content) == result_files.Results(values)


@pytest.mark.parametrize(
    ("content", "problem", "kept"),
    [
        (b"{'loss': 1}", "line 1, column 2", 0),
        (b'{"loss": 1}\n{"loss": 2}', "Extra data at line 2", 0),
        (b"", "is empty", 0),
        (b"[1]", "holds a list", 0),
        (b'{"\xe9": 1}', "not UTF-8", 0),
        (b"[" * 60000, "nested too deeply", 0),
        (b" " * 65537, "over 64 KiB", 0),
        (json.dumps(dict.fromkeys(range(51), 1)).encode(), "first 50", 50),
    ],
    ids=range(8),
)
def test_a_results_file_that_cannot_be_shown_whole_says_why(content, problem, kept):
    results = result_files.parse(content)

    assert problem in results.problem
    assert len(results.values) == kept
