from io import BytesIO

import pytest

from apps.runtimes.local import log

pytestmark = pytest.mark.embedded


def test_the_log_keeps_its_end_and_stays_bounded(tmp_path):
    lines = b"".join(b"%0999d\n" % number for number in range(5000))

    log.record(BytesIO(lines), tmp_path / "output.log", secret="hush")

    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2.1 * log.MAX_FILE_BYTES
    assert log.tail(tmp_path / "output.log", 1_000_000).encode() == lines[-1_000_000:]


def test_the_secret_is_not_recorded(tmp_path):
    log.record(BytesIO(b"GET /lab?token=hush failed\n"), tmp_path / "output.log", secret="hush")

    assert log.tail(tmp_path / "output.log", 100) == "GET /lab?token=[secret] failed\n"


def test_a_tail_never_starts_within_a_character(tmp_path):
    (tmp_path / "output.log").write_bytes("één".encode())

    assert [log.tail(tmp_path / "output.log", size) for size in (0, 2, 3)] == ["", "n", "én"]


def test_a_byte_that_is_not_text_leaves_a_mark(tmp_path):
    (tmp_path / "output.log").write_bytes(b"a\xffb")

    assert log.tail(tmp_path / "output.log", 100) == "a\ufffdb"


def test_output_is_drained_even_if_it_cannot_be_written(tmp_path):
    output = BytesIO(b"one\ntwo\n")

    log.record(output, tmp_path / "missing" / "output.log", secret="hush")

    assert output.read() == b""
