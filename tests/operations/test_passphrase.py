import pytest
from django.core.management import CommandError

from apps.operations.management import passphrase


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("\ufeff café\r\nau lait \r\n".encode(), " café\nau lait "),
        (b"\x1b[32m+AGE-\x01\n", "\x1b[32m+AGE-\x01"),
        ("word".encode("utf-16-le"), "w\0o\0r\0d\0"),
    ],
)
def test_a_file_gives_the_passphrase_that_sealed_earlier_backups(tmp_path, data, expected):
    (path := tmp_path / "passphrase").write_bytes(data)
    assert passphrase.read(path) == expected


def test_its_encoding_is_never_guessed(tmp_path):
    (path := tmp_path / "passphrase").write_text("café", "cp1252")
    with pytest.raises(CommandError, match="not UTF-8"):
        passphrase.read(path)
