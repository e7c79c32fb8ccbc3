"""One set of settings for both sizes. `make reference` writes each variable's `about` into the manual."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

import django_stubs_ext
import environ

from apps.core import limits
from apps.health import xids
from gshare_site import environment as env
from gshare_site import folders, logs, retention, session_domain, session_network
from workers.table import BEAT_SCHEDULE

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[User] be evaluated.

_LOOPBACK = ("localhost", "127.0.0.1", "::1")

env.topic("stores")

_data_dir = env.text(
    "GSHARE_DATA_DIR",
    about="The folder for the SQLite database, the key and local workspaces. For SQLite it must be on a local disk.",
    shown="`.data` in a checkout, else `gshare` in `XDG_DATA_HOME` (`~/.local/share`). `up --demo` adds `-demo`",
)
_secret_key = env.text(
    "GSHARE_SECRET_KEY",
    about="The key that signs sign-ins and the audit log, and encrypts stored secrets. gShare refuses to start with "
    "another key than its database was written with, until you run `gshare accept_new_key`.",
    shown="Made once, in the data folder",
)
DATA_DIR = Path(_data_dir or folders.default_data_dir()).expanduser().resolve()
try:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = _secret_key or folders.stored_secret_key(DATA_DIR)
except OSError as error:
    env.refuse("GSHARE_DATA_DIR", f"a folder that gShare can write to ({error})")

DATABASE_URL = env.url(
    "DATABASE_URL",
    ["postgresql", "postgres"],
    about="The PostgreSQL database, as in `postgresql://user:password@host/name`.",
    shown="SQLite",
)
REDIS_URL = env.url(
    "REDIS_URL",
    ["redis", "rediss"],
    about="The broker and the cache. Without it, run exactly one process, `gshare up`. A second process on the same "
    "data folder is refused.",
    shown="In memory",
)
IS_PRODUCTION = bool(DATABASE_URL)
SNAPSHOT_DIR = env.text(
    "GSHARE_SNAPSHOT_DIR", about="Where `gshare snapshot` writes. `gshare doctor` warns if it has no recent one."
)
SNAPSHOTS_KEPT = env.number(
    "GSHARE_SNAPSHOTS_KEPT", 7, least=1, most=1000, about="How many snapshots stay when a new one is finished."
)

env.topic("address")

PUBLIC_URL = env.url(
    "GSHARE_PUBLIC_URL",
    ["https", "http"],
    "http://127.0.0.1:8000",
    about="The console's address, with no path. With `https`, cookies are secure and browsers are kept on https.",
    shown="Where `gshare up` listens, else `http://127.0.0.1:8000`",
).rstrip("/")
_public = urlsplit(PUBLIC_URL)
if not _public.hostname or _public.path:
    env.refuse("GSHARE_PUBLIC_URL", "an address with no path, such as https://gshare.example.org")
_public_host = f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname


_further_hosts = env.items("GSHARE_ALLOWED_HOSTS", about="Further hostnames that gShare answers to.")
ALLAUTH_TRUSTED_PROXY_COUNT = env.number(
    "GSHARE_TRUSTED_PROXIES",
    0,
    least=0,
    most=10,
    about="How many proxies are in front of gShare. Their `X-Forwarded-For` and `X-Forwarded-Proto` headers are "
    "believed, which rate limits and HSTS need.",
)
SESSION_DOMAIN = session_domain.from_environment(PUBLIC_URL)
TLS_CERTIFICATE = env.text(
    "GSHARE_TLS_CERTIFICATE",
    about="A PEM file of certificates, with which `gshare up` and `gshare web` serve https themselves. It must cover "
    "the console and the session domain. A renewal is taken up within a minute.",
)
TLS_KEY = env.text("GSHARE_TLS_KEY", about="The PEM file of that certificate's key.")
if TLS_CERTIFICATE or TLS_KEY:
    env.require("GSHARE_TLS_CERTIFICATE", "GSHARE_TLS_KEY", purpose="serving https")
    if _public.scheme != "https":
        env.refuse("GSHARE_PUBLIC_URL", "an address that begins with https://, since there is a certificate")

env.topic("first start")

BOOTSTRAP_ADMIN_EMAIL = env.text(
    "GSHARE_BOOTSTRAP_ADMIN_EMAIL", "admin@example.org", about="The email address of the first super_admin."
).lower()
BOOTSTRAP_ADMIN_PASSWORD = env.text(
    "GSHARE_BOOTSTRAP_ADMIN_PASSWORD",
    about="The password of the first super_admin and of the demo accounts. It is used only on a new database.",
    shown="Generated",
)
DEFAULT_GPU_RATE_MICROS = env.number(
    "GSHARE_DEFAULT_GPU_RATE",
    1,
    least=0,
    most=limits.MAX_HOURLY_RATE_CREDITS,
    places=6,
    about="The price of a newly found GPU model, in credits for one card and hour.",
)
DEFAULT_IMAGE = env.text(
    "GSHARE_DEFAULT_IMAGE", "quay.io/jupyter/base-notebook:python-3.12", about="The image in a new catalogue."
)

env.topic("sessions")

LOCAL_RUNTIME = env.choice(
    "GSHARE_LOCAL_RUNTIME",
    ["off", "admins", "everyone", "everyone-unsandboxed"],
    "off" if IS_PRODUCTION else "everyone",
    about="Who may run sessions on the server's own machine. `everyone` means only super_admins where the sandbox does "
    "not work. `everyone-unsandboxed` lets members in even there, and so gives them all of gShare's data.",
    shown="`everyone`, but `off` with `DATABASE_URL`",
)
LOCAL_SANDBOX = env.flag(
    "GSHARE_LOCAL_SANDBOX", default=True, about="Whether sessions on the server's own machine get a sandbox."
)
START_TIMEOUT_SECONDS = env.number(
    "GSHARE_START_TIMEOUT_SECONDS",
    1800,
    least=1,
    most=86_400,
    about="How long a start may take, with the download of the image.",
)
UNSCHEDULABLE_SECONDS = env.number(
    "GSHARE_UNSCHEDULABLE_SECONDS",
    60,
    least=1,
    most=86_400,
    about="How long a pod may be unschedulable before its session is placed elsewhere.",
)
PULL_IMAGES_AHEAD = env.flag(
    "GSHARE_PULL_IMAGES_AHEAD",
    default=True,
    about="Whether clusters' nodes pull the catalogue's images before a session needs them.",
)
STOP_GRACE_SECONDS = env.number(
    "GSHARE_STOP_GRACE_SECONDS",
    30,
    least=1,
    most=3600,
    about="How long a stopping session has between SIGTERM and SIGKILL.",
)
RESERVE_AFTER_SECONDS = env.number(
    "GSHARE_RESERVE_AFTER_SECONDS",
    1800,
    least=1,
    most=limits.MAX_POLICY_SECONDS,
    about="How long a session waits in the queue before it may reserve a node.",
)
SPOT_PRICE_PERCENT = env.number(
    "GSHARE_SPOT_PRICE_PERCENT",
    30,
    least=0,
    most=100,
    about="What spot work costs, in percent of the usual price. A run keeps the price that it began with.",
)
REAPER_DRY_RUN = env.flag(
    "GSHARE_REAPER_DRY_RUN", about="Only records which idle sessions would be paused, and pauses none."
)
PROJECT_STORAGE_MIB = env.number(
    "GSHARE_PROJECT_STORAGE_MIB",
    1024,
    least=1,
    most=2**20,
    about="How much of the database one person's projects may take, once compressed.",
)
COLLECTED_MIB_PER_PERSON = env.number(
    "GSHARE_COLLECTED_MIB_PER_PERSON",
    100,
    least=1,
    most=2**12,
    about="How much one collection of a class's work takes from each person.",
)
COLLECTED_MIB_PER_GROUP = env.number(
    "GSHARE_COLLECTED_MIB_PER_GROUP",
    10_240,
    least=1,
    most=2**24,
    about="How much of the database one group's collected work may take, once compressed.",
)
JOB_OUTPUTS_GIB = env.number(
    "GSHARE_JOB_OUTPUTS_GIB",
    10,
    least=1,
    most=limits.MAX_WORKSPACE_GIB,
    about="The size of the volume that gShare makes for a person's jobs' outputs.",
)
JOB_CACHE_GIB = env.number(
    "GSHARE_JOB_CACHE_GIB",
    50,
    least=1,
    most=limits.MAX_WORKSPACE_GIB,
    about="The size of each cache that gShare makes for a person's projects and setups.",
)

env.topic("session network")

SESSION_NETWORK = session_network.from_environment()
INTERNAL_GIT_HOSTS = env.items(
    "GSHARE_INTERNAL_GIT_HOSTS",
    about="Git servers that templates may take starter files from although they have a private address or speak "
    "only http, each as `HOST` or `HOST:PORT`.",
)

env.topic("nodes and devices")

NODE_STALE_SECONDS = env.number(
    "GSHARE_NODE_STALE_SECONDS",
    90,
    least=1,
    most=86_400,
    about="The silence after which a node or a cluster is offline. Less than 20 counts as 20, since reports are 15 "
    "seconds apart.",
)
FATAL_XIDS = env.numbers(
    "GSHARE_FATAL_XIDS",
    xids.FATAL_BY_DEFAULT,
    least=1,
    most=xids.HIGHEST_CODE,
    about="The Xids that fence a card and cordon its node.",
)
if _harmless := sorted(FATAL_XIDS & xids.CAUSED_BY_PROGRAMS):
    env.refuse("GSHARE_FATAL_XIDS", f"without {_harmless[0]}, which anyone's program can cause")
PROBATION_SECONDS = env.number(
    "GSHARE_PROBATION_SECONDS",
    1800,
    least=0,
    most=limits.MAX_POLICY_SECONDS,
    about="How long a failed device must be healthy before it returns to service. With 0, it returns as soon as it is "
    "healthy.",
)

env.topic("metrics")

METRICS_TOKEN = env.text("GSHARE_METRICS_TOKEN", about="A bearer token that opens `/metrics`.")
TENANT_QUERIES_PER_MINUTE = env.number(
    "GSHARE_TENANT_QUERIES_PER_MINUTE",
    1200,
    least=1,
    most=10**7,
    about="How many queries each team may send to `/prometheus/` in a minute.",
)
TENANT_QUERIES_AT_ONCE = env.number(
    "GSHARE_TENANT_QUERIES_AT_ONCE", 5, least=1, most=100, about="How many of a team's queries may run at once."
)
TENANT_QUERY_SECONDS = env.number(
    "GSHARE_TENANT_QUERY_SECONDS", 30, least=1, most=600, about="How long one of a team's queries may run."
)
TENANT_QUERY_DAYS = env.number(
    "GSHARE_TENANT_QUERY_DAYS", 32, least=1, most=3660, about="How much time one of a team's queries may span."
)
DELIVERY_LAG_SECONDS = env.number(
    "GSHARE_DELIVERY_LAG_SECONDS",
    15,
    least=0,
    most=3600,
    about="How long the delivery of metrics waits for samples to be stored.",
)
DELIVERY_MAX_SERIES = env.number(
    "GSHARE_DELIVERY_MAX_SERIES",
    10_000,
    least=1,
    most=100_000,
    about="The most series that are delivered for each group.",
)

env.topic("retention")

WORKSPACE_RETENTION_HOURS = env.number(
    "GSHARE_WORKSPACE_RETENTION_HOURS",
    72,
    least=0,
    most=24 * 366,
    about="How long a terminated session or a deleted volume can be restored.",
)
COLLECTED_WORK_DAYS = env.number(
    "GSHARE_COLLECTED_WORK_DAYS",
    365,
    least=1,
    most=3660,
    about="How long collected work is kept. A collection keeps the date that it was given.",
)
JOB_LOG_DAYS = env.number(
    "GSHARE_JOB_LOG_DAYS", 180, least=1, most=3660, about="How long a finished job's log is kept."
)
HEALTH_HISTORY_DAYS = env.number(
    "GSHARE_HEALTH_HISTORY_DAYS", 90, least=7, most=3660, about="How long a device's history is kept."
)
RETENTION_DAYS = retention.days_from_environment()

env.topic("rate limits")

API_REQUESTS_PER_MINUTE = env.number(
    "GSHARE_API_REQUESTS_PER_MINUTE",
    12_000,
    least=0,
    most=10**7,
    about="Limits a person's API requests, over all their tokens.",
)
FORMS_PER_MINUTE = env.number(
    "GSHARE_FORMS_PER_MINUTE",
    1200,
    least=0,
    most=10**7,
    about="Limits the forms that a person sends from pages and from the admin.",
)
ANONYMOUS_REQUESTS_PER_MINUTE = env.number(
    "GSHARE_ANONYMOUS_REQUESTS_PER_MINUTE",
    1200,
    least=0,
    most=10**7,
    about="Limits an address's API requests without a valid token and, counted apart, its forms before signing in. An "
    "IPv6 /64 is one address.",
)

env.topic("signing in")

OPEN_SIGNUP = env.flag(
    "GSHARE_OPEN_SIGNUP",
    about="Lets anyone who verifies an email address make an account, with no credits. Free presets are open to them.",
)
OIDC_ISSUER = env.url(
    "GSHARE_OIDC_ISSUER",
    ["https", "http"],
    about="The OpenID Connect provider. Its address must be `https`, unless it is on this machine.",
).rstrip("/")
OIDC_CLIENT_ID = env.text(
    "GSHARE_OIDC_CLIENT_ID", about="gShare's client id at the provider. It is needed with an issuer."
)
OIDC_CLIENT_SECRET = env.text(
    "GSHARE_OIDC_CLIENT_SECRET", about="gShare's client secret at the provider. It is needed with an issuer."
)
OIDC_NAME = env.text(
    "GSHARE_OIDC_NAME", "single sign-on", about='The name that follows "Continue with" on the sign-in button.'
)
_scopes = env.text(
    "GSHARE_OIDC_SCOPES",
    "email profile",
    about="The scopes to ask for, with spaces or commas between them. `openid` is always added.",
)
OIDC_SCOPES = sorted({"openid", *_scopes.replace(",", " ").split()})
OIDC_GROUPS_CLAIM = env.text(
    "GSHARE_OIDC_GROUPS_CLAIM",
    "groups",
    about="The claim that holds a person's groups: a name, or a path such as `realm_access.roles`.",
)
_domains = env.items(
    "GSHARE_OIDC_EMAIL_DOMAINS",
    about="The only domains that may sign in through the provider. List subdomains too. Unset, any domain may.",
)
OIDC_EMAIL_DOMAINS = [domain.lower().removeprefix("@") for domain in _domains]
OIDC_TRUST_EMAIL = env.flag(
    "GSHARE_OIDC_TRUST_EMAIL", about="Counts an address as verified when the provider sends no `email_verified`."
)
SSO_ONLY = env.flag("GSHARE_SSO_ONLY", about="Turns passwords off for all but the emergency admin.")
_emergency_admin = env.email(
    "GSHARE_EMERGENCY_ADMIN_EMAIL",
    about="The super_admin who keeps a password.",
    shown="`GSHARE_BOOTSTRAP_ADMIN_EMAIL`",
)
EMERGENCY_ADMIN_EMAIL = _emergency_admin or BOOTSTRAP_ADMIN_EMAIL
REQUIRE_ADMIN_TOTP = env.flag(
    "GSHARE_REQUIRE_ADMIN_TOTP",
    about="Makes super_admins, org_admins and group_admins use an authenticator app. The rule binds their API tokens "
    "too.",
)
if OIDC_ISSUER or OIDC_CLIENT_ID or SSO_ONLY:
    env.require("GSHARE_OIDC_ISSUER", "GSHARE_OIDC_CLIENT_ID", "GSHARE_OIDC_CLIENT_SECRET", purpose="single sign-on")
    # An ID token is believed because it comes straight from the provider, so nobody must be able to stand between.
    if (_issuer := urlsplit(OIDC_ISSUER)).scheme != "https" and _issuer.hostname not in _LOOPBACK:
        env.refuse("GSHARE_OIDC_ISSUER", "an address that begins with https://, unless it is on this machine")
if SSO_ONLY and OPEN_SIGNUP:
    env.refuse("GSHARE_OPEN_SIGNUP", "false with GSHARE_SSO_ONLY")

# Django

ROOT_URLCONF = "gshare_site.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.MAX_BODY_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2 * limits.PEOPLE_PER_PAGE  # A page with every row ticked, and the rest of its form.
USE_I18N = False

DEPLOY_DIR = folders.RESOURCES / "deploy"

INSTALLED_APPS = [
    "gshare_site.apps.SiteConfig",
    "apps.core",
    "apps.audit",
    "apps.accounts",
    "apps.notifications",
    "apps.credits",
    "apps.catalog",
    "apps.personal",
    "apps.fleet",
    "apps.metrics",
    "apps.storage",
    "apps.sessions",
    "apps.sessions.bookings",
    "apps.sessions.collecting",
    "apps.sessions.idle",
    "apps.sessions.lessons",
    "apps.sessions.projects",
    "apps.sessions.parking",
    "apps.sessions.session_templates",
    "apps.sessions.usage",
    "apps.sessions.workspaces",
    "apps.health",
    "apps.reports",
    "apps.clusters",
    "apps.monitoring.tenants",
    "apps.monitoring.delivery",
    "apps.monitoring",
    "apps.people",
    "apps.signin",
    "apps.operations",
    "gshare_site.apps.GshareAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "django_filters",
    "django_htmx",
    "django_prometheus",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "gshare_site.health.probe_middleware",
    "django_prometheus.middleware.PrometheusBeforeMiddleware",
    "apps.core.request_id.request_id_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "gshare_site.middleware.access_log_middleware",
    "gshare_site.middleware.ContentPolicyMiddleware",
    "gshare_site.middleware.https_redirect_middleware",
    "gshare_site.errors.outage_middleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "gshare_site.errors.nul_middleware",
    "apps.audit.access.denial_middleware",
    "gshare_site.middleware.rate_limit_middleware",
    "apps.signin.views.middleware.SignInRulesMiddleware",
    "apps.signin.views.middleware.ForcePasswordChangeMiddleware",
    "django_prometheus.middleware.PrometheusAfterMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [folders.RESOURCES / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "gshare_site.context.site",
            ],
        },
    }
]

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # No collectstatic step.

env.topic("logs")

DEBUG = env.flag("GSHARE_DEBUG", about="Turns on Django's debug mode, whose error pages show secrets.")
LOG_FORMAT = env.choice(
    "GSHARE_LOG_FORMAT", ["text", "json"], "text", about="With `json`, each line of the log is one object."
)
# In the terminal of `gshare up`, pages that update themselves would scroll the first password away.
_logs_access = env.flag(
    "GSHARE_ACCESS_LOG",
    default=IS_PRODUCTION or LOG_FORMAT == "json",
    about="Logs a line for each request.",
    shown="`true` with `DATABASE_URL` or the format `json`, else `false`",
)
LOGGING = logs.configuration(LOG_FORMAT, logs_access=_logs_access)

# Stores

_database: dict[str, Any]
if not DATABASE_URL:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "gshare.sqlite3",
        "OPTIONS": {
            # Taking the write lock up front is what keeps read-then-write transactions from failing.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            # A full disk has no room for temporary files.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA temp_store=MEMORY;",
        },
    }
else:
    _database = environ.Env.db_url_config(DATABASE_URL)
    _database |= {"ENGINE": "gshare_site.postgresql", "CONN_HEALTH_CHECKS": True}
    # Each request has a thread of its own, so without a pool a burst would exhaust PostgreSQL.
    _pool = {"min_size": 1, "max_size": 20}
    _database["OPTIONS"] = {"connect_timeout": 5, "pool": _pool} | _database.get("OPTIONS", {})
DATABASES = {"default": _database}

_redis_timeouts = {"socket_connect_timeout": 2, "socket_timeout": 5}
CACHES: dict[str, dict[str, Any]] = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
if REDIS_URL:
    CACHES["default"] = {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": REDIS_URL,
        "OPTIONS": _redis_timeouts,
    }

CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
# No retries when sending: a sweep finds the work, and a request should not wait for Redis.
# No acknowledgements in Redis either: one that fails there takes a worker's slot for good, until it takes no work.
_redis_transport = _redis_timeouts | {"max_retries": 0, "ack_emulation": False}
CELERY_BROKER_TRANSPORT_OPTIONS = _redis_transport if REDIS_URL else {"polling_interval": 0.05}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULE = BEAT_SCHEDULE
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # Keeps no file.
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1 if REDIS_URL else 0  # The in-memory broker stalls with a limit.

env.topic("mail and time")

TIME_ZONE = env.text(
    "GSHARE_TIME_ZONE", "UTC", about="The time zone of times and months, where an organization has chosen none."
)
if TIME_ZONE != "UTC" and TIME_ZONE not in available_timezones():
    env.refuse("GSHARE_TIME_ZONE", "a time zone such as Europe/Berlin")

DEFAULT_FROM_EMAIL = env.text("GSHARE_EMAIL_FROM", "gShare <gshare@localhost>", about="The sender of gShare's mail.")
EMAIL_TIMEOUT = 10
_email_url = env.url(
    "GSHARE_EMAIL_URL",
    ["smtp", "smtp+tls", "smtp+ssl"],
    about="The mail server, as in `smtp+tls://user:password@host:587`.",
    shown="Files in the data folder's `mail/`",
)
if _email_url:
    globals().update(environ.Env.email_url_config(_email_url))
else:
    # Not the console: a reset link is a secret, and the console is a log.
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = DATA_DIR / "mail"

# Security and signing in

env.topic("address")

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", _public_host, *_further_hosts]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Over HTTPS, the prefix keeps a session on a sibling host from planting a cookie for the console.
# Over HTTP, the port keeps two installations on one machine from signing each other out.
_cookie_prefix = "__Host-gshare" if SESSION_COOKIE_SECURE else f"gshare{_public.port or ''}"
SESSION_COOKIE_NAME = f"{_cookie_prefix}_session"
CSRF_COOKIE_NAME = f"{_cookie_prefix}_csrf"
KNOWN_BROWSER_COOKIE_NAME = f"{_cookie_prefix}_known"
if ALLAUTH_TRUSTED_PROXY_COUNT:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")

_hsts = env.choice(
    "GSHARE_HSTS",
    ["off", "host", "subdomains", "preload"],
    "host",
    about="How far HSTS reaches when the public address is `https`.",
)
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _public.scheme == "https" and _hsts != "off" else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = _hsts in ("subdomains", "preload")
SECURE_HSTS_PRELOAD = _hsts == "preload"
SILENCED_SYSTEM_CHECKS = []
if _public.scheme == "https":
    SILENCED_SYSTEM_CHECKS += [
        "security.W008",  # gshare_site.middleware redirects instead.
        # The hosts below the console's may serve plain HTTP, sessions among them, and a browser remembers for a year.
        *([] if SECURE_HSTS_INCLUDE_SUBDOMAINS else ["security.W005"]),
        *([] if SECURE_HSTS_PRELOAD else ["security.W021"]),
    ]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'", "data:"],  # The QR code of an authenticator app, and the API viewer's icons.
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["apps.signin.backend.Backend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "apps.signin.passwords.MaximumLengthValidator"},
    {"NAME": "apps.signin.passwords.NotTheAddressValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
PASSWORD_HASHERS = ["apps.accounts.hashers.QueueingHasher"]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"

ACCOUNT_ADAPTER = "apps.signin.adapter.AccountAdapter"
ACCOUNT_DEFAULT_HTTP_PROTOCOL = _public.scheme
ACCOUNT_FORMS = {
    "change_password": "apps.signin.adapter.ChangePasswordForm",
    "user_token": "apps.signin.adapter.ResetLinkForm",
}
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_RATE_LIMITS = False  # apps.signin.services.attempts has ours.
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*", "password2*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if OPEN_SIGNUP else "none"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[gShare] "
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
MFA_ADAPTER = "apps.signin.backend.TotpAdapter"
MFA_TOTP_ISSUER = "gShare"
MFA_TOTP_TOLERANCE = 1  # The code before and the one after count too, for slow fingers and clocks.
SOCIALACCOUNT_REQUESTS_TIMEOUT = 5

# API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["apps.accounts.api.authentication.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["apps.core.api.parsing.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "apps.core.api.pagination.Pagination",
    "DEFAULT_SCHEMA_CLASS": "apps.core.api.schema.AutoSchema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "apps.core.api.errors.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "gShare",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "POSTPROCESSING_HOOKS": ["drf_spectacular.hooks.postprocess_schema_enums", "apps.core.api.schema.allow_overlaps"],
    "ENUM_NAME_OVERRIDES": {
        "IdleVerdict": ["busy", "unknown", "idle"],
        "ClusterKind": "apps.fleet.models.Cluster.Kind",
        "App": "apps.catalog.models.App",
        "DeviceKind": "apps.health.models.DeviceHealth.Kind",
        "HealthSource": "apps.health.models.Source",
        "DeliveryState": "apps.monitoring.delivery.models.State",
        "DrainMode": "apps.fleet.models.Node.DrainMode",
        "ClusterRole": "apps.fleet.models.Cluster.Role",
        "SessionState": "apps.sessions.states.State",
        "BookingState": "apps.sessions.bookings.models.BookingState",
        "CollectionState": "apps.sessions.collecting.models.CollectionState",
        "SubmissionOutcome": "apps.sessions.collecting.models.Outcome",
        "JobState": "apps.sessions.states.JobState",
        "UserRole": "apps.accounts.models.Role",
        "MembershipRole": "apps.accounts.models.MEMBERSHIP_ROLE_CHOICES",
        "Topic": "apps.notifications.models.Topic",
        "RefillMode": "apps.credits.models.Refill.Mode",
        "TransferKind": "apps.credits.models.Transfer.Kind",
    },
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}
