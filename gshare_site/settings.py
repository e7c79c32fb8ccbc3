"""One set of settings for both sizes. docs/settings.md describes each variable."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

import django_stubs_ext
import environ

from apps.core import limits
from apps.health import xids
from gshare_site import environment as env
from gshare_site import folders, logs, retention, session_network
from workers.schedule import BEAT_SCHEDULE

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[User] be evaluated.

# Where things are

DATA_DIR = Path(env.text("GSHARE_DATA_DIR") or folders.default_data_dir()).expanduser().resolve()
try:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = env.text("GSHARE_SECRET_KEY") or folders.stored_secret_key(DATA_DIR)
except OSError as error:
    env.refuse("GSHARE_DATA_DIR", f"a folder that gShare can write to ({error})")

PUBLIC_URL = env.url("GSHARE_PUBLIC_URL", ["https", "http"], "http://127.0.0.1:8000").rstrip("/")
_public = urlsplit(PUBLIC_URL)
if not _public.hostname or _public.path:
    env.refuse("GSHARE_PUBLIC_URL", "an address with no path, such as https://gshare.example.org")
_public_host = f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
LISTEN_HOST = env.text("GSHARE_LISTEN_HOST", "127.0.0.1")
DATABASE_URL = env.url("DATABASE_URL", ["postgresql", "postgres"])
REDIS_URL = env.url("REDIS_URL", ["redis", "rediss"])
IS_PRODUCTION = bool(DATABASE_URL)

# gShare

ANONYMOUS_REQUESTS_PER_MINUTE = env.number("GSHARE_ANONYMOUS_REQUESTS_PER_MINUTE", 1200, least=0, most=10**7)
API_REQUESTS_PER_MINUTE = env.number("GSHARE_API_REQUESTS_PER_MINUTE", 12_000, least=0, most=10**7)
BOOTSTRAP_ADMIN_EMAIL = env.text("GSHARE_BOOTSTRAP_ADMIN_EMAIL", "admin@example.org").lower()
BOOTSTRAP_ADMIN_PASSWORD = env.text("GSHARE_BOOTSTRAP_ADMIN_PASSWORD")
DEFAULT_GPU_RATE_MICROS = env.number(
    "GSHARE_DEFAULT_GPU_RATE", 1, least=0, most=limits.MAX_HOURLY_RATE_CREDITS, places=6
)
DEFAULT_IMAGE = env.text("GSHARE_DEFAULT_IMAGE", "quay.io/jupyter/base-notebook:python-3.12")
FATAL_XIDS = env.numbers("GSHARE_FATAL_XIDS", xids.FATAL_BY_DEFAULT, least=1, most=xids.HIGHEST_CODE)
if _harmless := sorted(FATAL_XIDS & xids.CAUSED_BY_PROGRAMS):
    env.refuse("GSHARE_FATAL_XIDS", f"without {_harmless[0]}, which anyone's program can cause")
FORMS_PER_MINUTE = env.number("GSHARE_FORMS_PER_MINUTE", 1200, least=0, most=10**7)
HEALTH_HISTORY_DAYS = env.number("GSHARE_HEALTH_HISTORY_DAYS", 90, least=7, most=3660)
DELIVERY_LAG_SECONDS = env.number("GSHARE_DELIVERY_LAG_SECONDS", 15, least=0, most=3600)
DELIVERY_MAX_SERIES = env.number("GSHARE_DELIVERY_MAX_SERIES", 10_000, least=1, most=100_000)
JOB_LOG_DAYS = env.number("GSHARE_JOB_LOG_DAYS", 180, least=1, most=3660)
LOCAL_RUNTIME = env.choice("GSHARE_LOCAL_RUNTIME", ["off", "admins", "everyone"], "off" if IS_PRODUCTION else "admins")
METRICS_TOKEN = env.text("GSHARE_METRICS_TOKEN")
NODE_STALE_SECONDS = env.number("GSHARE_NODE_STALE_SECONDS", 90, least=1, most=86_400)
OPEN_SIGNUP = env.flag("GSHARE_OPEN_SIGNUP")
PROBATION_SECONDS = env.number("GSHARE_PROBATION_SECONDS", 1800, least=0, most=limits.MAX_POLICY_SECONDS)
REAPER_DRY_RUN = env.flag("GSHARE_REAPER_DRY_RUN")
RESERVE_AFTER_SECONDS = env.number("GSHARE_RESERVE_AFTER_SECONDS", 1800, least=1, most=limits.MAX_POLICY_SECONDS)
RETENTION_DAYS = retention.days_from_environment()
SESSION_NETWORK = session_network.from_environment()
START_TIMEOUT_SECONDS = env.number("GSHARE_START_TIMEOUT_SECONDS", 1800, least=1, most=86_400)
STOP_GRACE_SECONDS = env.number("GSHARE_STOP_GRACE_SECONDS", 30, least=1, most=3600)
TENANT_QUERIES_AT_ONCE = env.number("GSHARE_TENANT_QUERIES_AT_ONCE", 5, least=1, most=100)
TENANT_QUERIES_PER_MINUTE = env.number("GSHARE_TENANT_QUERIES_PER_MINUTE", 1200, least=1, most=10**7)
TENANT_QUERY_DAYS = env.number("GSHARE_TENANT_QUERY_DAYS", 32, least=1, most=3660)
TENANT_QUERY_SECONDS = env.number("GSHARE_TENANT_QUERY_SECONDS", 30, least=1, most=600)
UNSCHEDULABLE_SECONDS = env.number("GSHARE_UNSCHEDULABLE_SECONDS", 60, least=1, most=86_400)
WORKSPACE_RETENTION_HOURS = env.number("GSHARE_WORKSPACE_RETENTION_HOURS", 72, least=0, most=24 * 366)

# Single sign-on and second factors

OIDC_ISSUER = env.url("GSHARE_OIDC_ISSUER", ["https", "http"]).rstrip("/")
OIDC_CLIENT_ID = env.text("GSHARE_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("GSHARE_OIDC_CLIENT_SECRET")
OIDC_NAME = env.text("GSHARE_OIDC_NAME", "single sign-on")
OIDC_SCOPES = sorted({"openid", *env.text("GSHARE_OIDC_SCOPES", "email profile").replace(",", " ").split()})
OIDC_GROUPS_CLAIM = env.text("GSHARE_OIDC_GROUPS_CLAIM", "groups")
OIDC_EMAIL_DOMAINS = [domain.lower().removeprefix("@") for domain in env.items("GSHARE_OIDC_EMAIL_DOMAINS")]
OIDC_TRUST_EMAIL = env.flag("GSHARE_OIDC_TRUST_EMAIL")
SSO_ONLY = env.flag("GSHARE_SSO_ONLY")
EMERGENCY_ADMIN_EMAIL = env.email("GSHARE_EMERGENCY_ADMIN_EMAIL") or BOOTSTRAP_ADMIN_EMAIL
REQUIRE_ADMIN_TOTP = env.flag("GSHARE_REQUIRE_ADMIN_TOTP")
if OIDC_ISSUER or OIDC_CLIENT_ID or SSO_ONLY:
    env.require("GSHARE_OIDC_ISSUER", "GSHARE_OIDC_CLIENT_ID", "GSHARE_OIDC_CLIENT_SECRET", purpose="single sign-on")
    # An ID token is believed because it comes straight from the provider, so nobody must be able to stand between.
    if (_issuer := urlsplit(OIDC_ISSUER)).scheme != "https" and _issuer.hostname not in _LOOPBACK:
        env.refuse("GSHARE_OIDC_ISSUER", "an address that begins with https://, unless it is on this machine")
if SSO_ONLY and OPEN_SIGNUP:
    env.refuse("GSHARE_OPEN_SIGNUP", "false with GSHARE_SSO_ONLY")

# Django

DEBUG = env.flag("GSHARE_DEBUG")
ROOT_URLCONF = "gshare_site.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.MAX_BODY_BYTES
USE_I18N = False
TIME_ZONE = env.text("GSHARE_TIME_ZONE", "UTC")
if TIME_ZONE != "UTC" and TIME_ZONE not in available_timezones():
    env.refuse("GSHARE_TIME_ZONE", "a time zone such as Europe/Berlin")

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
    "apps.sessions.idle",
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
    "apps.sessions.views.gate.gate_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "gshare_site.access_log.access_log_middleware",
    "gshare_site.content_policy.ContentPolicyMiddleware",
    "gshare_site.https.https_redirect_middleware",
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
    "gshare_site.rate_limits.rate_limit_middleware",
    "apps.signin.views.middleware.SignInRulesMiddleware",
    "apps.accounts.signin.ForcePasswordChangeMiddleware",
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

LOG_FORMAT = env.choice("GSHARE_LOG_FORMAT", ["text", "json"], "text")
# In the terminal of `gshare up`, pages that update themselves would scroll the first password away.
_logs_access = env.flag("GSHARE_ACCESS_LOG", default=IS_PRODUCTION or LOG_FORMAT == "json")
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

# Email

DEFAULT_FROM_EMAIL = env.text("GSHARE_EMAIL_FROM", "gShare <gshare@localhost>")
EMAIL_TIMEOUT = 10
if _email_url := env.url("GSHARE_EMAIL_URL", ["smtp", "smtp+tls", "smtp+ssl"]):
    globals().update(environ.Env.email_url_config(_email_url))
else:
    # Not the console: a reset link is a secret, and the console is a log.
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = DATA_DIR / "mail"

# Security and signing in

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", _public_host, *env.items("GSHARE_ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Over HTTPS, the prefix keeps a session on a sibling host from planting a cookie for the console.
# Over HTTP, the port keeps two installations on one machine from signing each other out.
_cookie_prefix = "__Host-gshare" if SESSION_COOKIE_SECURE else f"gshare{_public.port or ''}"
SESSION_COOKIE_NAME = f"{_cookie_prefix}_session"
CSRF_COOKIE_NAME = f"{_cookie_prefix}_csrf"
KNOWN_BROWSER_COOKIE_NAME = f"{_cookie_prefix}_known"
ALLAUTH_TRUSTED_PROXY_COUNT = env.number("GSHARE_TRUSTED_PROXIES", 0, least=0, most=10)
if ALLAUTH_TRUSTED_PROXY_COUNT:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")

# HSTS binds every port of a host, and local sessions that others can reach use plain HTTP on the console's.
_shares_host = LOCAL_RUNTIME != "off" and LISTEN_HOST not in _LOOPBACK
_hsts = env.choice("GSHARE_HSTS", ["off", "host", "subdomains", "preload"], "off" if _shares_host else "host")
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _public.scheme == "https" and _hsts != "off" else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = _hsts in ("subdomains", "preload")
SECURE_HSTS_PRELOAD = _hsts == "preload"
SILENCED_SYSTEM_CHECKS = []
if _public.scheme == "https":
    SILENCED_SYSTEM_CHECKS += [
        "security.W008",  # gshare_site.https redirects instead.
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
    {"NAME": "apps.accounts.signin.MaximumLengthValidator"},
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
