"""The database and what it holds, the broker, the disks under the data folder, and the mail server."""

from pathlib import Path

import psycopg
from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from redis import Redis, RedisError

from apps.core import data_folder, secret_store, suspension
from apps.core.mail import has_mail_server
from apps.core.models import StoredSecret
from apps.runtimes.protocol import Check, Verdict

REACH_DATABASE = "Check that PostgreSQL runs, that DATABASE_URL names it, and that no firewall stands between."
REACH_BROKER = "Check that Redis runs, that REDIS_URL names it, and that no firewall stands between."

REACH_DISK = "Check the disk that GSHARE_DATA_DIR is on."


def database() -> list[Check]:
    if problem := _problem_with_postgresql() if settings.DATABASE_URL else _problem_with_sqlite():
        return [Check("Database", Verdict.FAILED, problem)]
    where = "PostgreSQL answers." if settings.DATABASE_URL else f"SQLite, in {settings.DATA_DIR}."
    return [Check("Database", Verdict.OK, where), migrations()]


def broker() -> list[Check]:
    if not settings.REDIS_URL:
        return [Check("Broker", Verdict.OK, "It is inside `gshare up`. Separate processes would need REDIS_URL.")]
    try:
        with redis() as client:
            client.set("gshare-doctor", 1, ex=10)  # A replica, or a Redis that is full, still answers a ping.
    except RedisError as error:
        return [Check("Broker", Verdict.FAILED, f"{one_line(error)} {REACH_BROKER}")]
    return [Check("Broker", Verdict.OK, "Redis takes writes.")]


def redis() -> Redis:
    return Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2)


def secret_key() -> list[Check]:
    opened = [_opens(each) for each in StoredSecret.objects.values_list("ciphertext", flat=True)]
    if all(opened):
        found = f"It opens all {len(opened)} stored secret(s)." if opened else "No secret is stored yet."
        return [Check("Secret key", Verdict.OK, found)]
    problem = (
        f"It does not open {opened.count(False)} of {len(opened)} stored secret(s). Give every process the "
        "GSHARE_SECRET_KEY that they were stored with. If that is lost, enter each kubeconfig and password again."
    )
    return [Check("Secret key", Verdict.FAILED, problem)]


def restore() -> list[Check]:
    if suspension.is_suspended():
        fix = "Run `gshare confirm_restore`, which first lists how each cluster differs from the backup."
        return [Check("Restore", Verdict.FAILED, f"{suspension.EXPLANATION} {fix}")]
    return [Check("Restore", Verdict.OK, "None is waiting to be confirmed.")]


def _problem_with_postgresql() -> str:
    try:
        # Past the pool, which would keep trying and then report only that it had waited.
        psycopg.connect(**connection.get_connection_params()).close()
    except psycopg.Error as error:
        return f"{one_line(error)} {REACH_DATABASE}"
    return ""


def _problem_with_sqlite() -> str:
    path = Path(connection.settings_dict["NAME"])
    if not path.exists():  # Connecting would make it.
        return f"There is none in {path.parent}. Set GSHARE_DATA_DIR or DATABASE_URL, or make one with `gshare up`."
    try:
        connection.introspection.table_names()
    except DatabaseError as error:
        return f"{path}: {one_line(error)} Check its owner and its disk, or put a backup back with `gshare restore`."
    return ""


def migrations() -> Check:
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    if pending := executor.migration_plan(graph.leaf_nodes()):
        return Check("Migrations", Verdict.FAILED, f"{len(pending)} not applied. Run `gshare bootstrap`.")
    if unknown := executor.loader.applied_migrations.keys() - executor.loader.disk_migrations.keys():
        problem = f"The database has {'.'.join(min(unknown))}, from a later release. Upgrade this gShare to that one."
        return Check("Migrations", Verdict.WARNING, problem)
    return Check("Migrations", Verdict.OK, "All are applied.")


def _opens(ciphertext: str) -> bool:
    try:
        secret_store.decrypt(ciphertext)
    except secret_store.SecretUnreadable:
        return False
    return True


def disk_room() -> list[Check]:
    if full := data_folder.full_room():
        return [Check("Disk", Verdict.FAILED, data_folder.advice(full))]
    if not (rooms := data_folder.rooms()):
        return []
    if tight := next((each for each in rooms if not each.is_ample), None):
        return [Check("Disk", Verdict.WARNING, f"The disk of {tight.path} is nearly full: it has {tight}.")]
    return [Check("Disk", Verdict.OK, f"The data folder has {min(rooms, key=lambda each: each.free_bytes)}.")]


def mail_server() -> list[Check]:
    if has_mail_server():
        return [Check("Mail", Verdict.OK, "A mail server is set.")]
    problem = "No invitation, password reset or notification is sent, as there is no mail server. Set GSHARE_EMAIL_URL."
    return [Check("Mail", Verdict.WARNING, problem)]


def one_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
