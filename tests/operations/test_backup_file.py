from io import BytesIO

import pytest

from apps.operations.backups import archive
from apps.operations.backups.archive import BadBackup

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

RECORDS = [{"rows": [["ü\r\n", 2**63 - 1, None]]}, {"rows": [["ä\r\n", 2**63 - 2, None]]}]
HEADER_BYTES = 35


def written(**options):
    archive.write(file := BytesIO(), RECORDS, **options)
    return file.getvalue()


def read(data, **options):
    return list(archive.read(BytesIO(data), **options))


def test_no_byte_can_be_lost_changed_or_added():
    whole = written()
    assert read(whole) == RECORDS
    cut = [whole[:length] for length in range(len(whole))]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for data in [*cut, *changed, whole + b"\n"]:
        with pytest.raises(BadBackup):
            read(data)


def test_a_whole_frame_cannot_be_left_out():
    whole = written()
    second = HEADER_BYTES + 4 + int.from_bytes(whole[HEADER_BYTES : HEADER_BYTES + 4])
    with pytest.raises(BadBackup, match="damaged"):
        read(whole[:HEADER_BYTES] + whole[second:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: b"SQLite format 3\0" + bytes(100), "not a file that `gshare backup` wrote"),
        (lambda data: data.replace(b"\n", b"\r\n"), "as if it were text"),
        (lambda data: data[:17] + b"\2" + data[18:], "needs a newer gShare"),
        (lambda data: data[:-1], "cut short"),
    ],
)
def test_a_refusal_names_its_cause(change, message):
    with pytest.raises(BadBackup, match=message):
        read(change(written()))


def test_an_encrypted_backup_opens_only_with_its_passphrase():
    encrypted = written(passphrase="pässword")
    assert read(encrypted, passphrase="pässword") == RECORDS
    with pytest.raises(BadBackup, match="passphrase is wrong"):
        read(encrypted, passphrase="password")
    with pytest.raises(BadBackup, match="Set GSHARE_BACKUP_PASSPHRASE"):
        read(encrypted)
