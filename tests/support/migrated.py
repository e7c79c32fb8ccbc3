"""One migrated, empty database for a whole run. Copying it takes far less time than migrating another."""

import fcntl
import shutil

from django.conf import settings

from tests.support.server import Server


def migrated_server(shared_folder):
    """A server that is never started. Whichever of the run's processes asks first migrates its database."""
    server = Server(shared_folder / "migrated")
    server.folder.mkdir(exist_ok=True)
    with (server.folder / "database_name").open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if name := record.read():
            server.database = name
        else:
            server.create_database()
            server.manage("migrate")
            record.write(server.database)
    return server


def start_test_database_from(server):
    test = settings.DATABASES["default"]["TEST"]
    if server.postgres:
        test["TEMPLATE"] = server.database
    else:
        shutil.copy(server.data_dir / "gshare.sqlite3", test["NAME"])
