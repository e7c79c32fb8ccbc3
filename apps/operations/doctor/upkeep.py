"""What timers outside gShare keep fresh, and whose failure nobody would otherwise see in time."""

from datetime import timedelta
from pathlib import Path

from cryptography import x509
from django.conf import settings
from django.utils import timezone

from apps.core.wording import format_moment
from apps.operations.backups import snapshots
from apps.runtimes.protocol import Check, Verdict

SNAPSHOT_AGE = timedelta(days=2)
_LAST_PART_OF_LIFE = 4  # certbot renews a certificate with a third of its life left, however long that is.


def certificate() -> list[Check]:
    if not settings.TLS_CERTIFICATE:
        return []
    leaf = x509.load_pem_x509_certificates(Path(settings.TLS_CERTIFICATE).read_bytes())[0]
    begins, ends, now = leaf.not_valid_before_utc, leaf.not_valid_after_utc, timezone.now()
    renew = "Renew it, and see that `certbot renew --dry-run` passes."
    if ends < now:
        verdict, message = Verdict.FAILED, f"It expired at {format_moment(ends)}. {renew}"
    elif leaf.issuer == leaf.subject:
        verdict, message = Verdict.WARNING, "It is signed by itself, so browsers refuse it. Get one with certbot."
    elif ends - now < (ends - begins) / _LAST_PART_OF_LIFE:
        verdict, message = Verdict.WARNING, f"It expires at {format_moment(ends)}. {renew}"
    else:
        verdict, message = Verdict.OK, f"It is valid until {format_moment(ends)}."
    return [Check("Certificate", verdict, message)]


def last_snapshot() -> list[Check]:
    if not settings.SNAPSHOT_DIR:
        return []
    found = snapshots.listed(Path(settings.SNAPSHOT_DIR).expanduser())
    if not found or timezone.now() - found[-1].taken_at > SNAPSHOT_AGE:
        problem = (
            f"{settings.SNAPSHOT_DIR} has none from the last two days. Run `gshare snapshot`, and check its timer."
        )
    elif found[-1].problems:
        problem = f"The last one is not whole. Read {found[-1].path / snapshots.PROBLEMS}."
    else:
        return [Check("Snapshots", Verdict.OK, f"The last one is of {format_moment(found[-1].taken_at)}.")]
    return [Check("Snapshots", Verdict.WARNING, problem)]
