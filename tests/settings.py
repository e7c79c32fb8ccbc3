"""The real settings, cut off from whatever installation the developer's shell points at."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("GSHARE_") and not name.startswith("GSHARE_TEST_")]:
    del os.environ[name]
os.environ["DATABASE_URL"] = os.environ.get("GSHARE_TEST_DATABASE_URL", "")
redis_server = os.environ.get("GSHARE_TEST_REDIS_URL", "")
worker_number = os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")
os.environ["REDIS_URL"] = redis_server and f"{redis_server}/{worker_number}"
os.environ["GSHARE_DATA_DIR"] = tempfile.mkdtemp(prefix="gshare-test-")
atexit.register(shutil.rmtree, os.environ["GSHARE_DATA_DIR"], ignore_errors=True)

from gshare_site.settings import *  # noqa: E402, F403
from gshare_site.settings import DATA_DIR, DATABASE_URL, DATABASES, LOGGING  # noqa: E402

IS_PRODUCTION = False
LOCAL_RUNTIME = "admins"
LOCAL_SANDBOX = False  # So that no test depends on the machine without saying so.
LOGGING["loggers"]["gshare.access"]["level"] = "WARNING"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise each test client scans every static file.
if DATABASE_URL:
    DATABASES["default"]["OPTIONS"]["pool"]["max_size"] = 60  # So that 50 racers are truly simultaneous.
else:
    # A file, because threads that share an in-memory database do not lock as they really would.
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIR / "test.sqlite3"}
