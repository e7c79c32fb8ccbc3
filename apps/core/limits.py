"""Bounds on input. docs/reference/api.md lists them for readers."""

MAX_BODY_BYTES = 2 * 1024 * 1024
MAX_NAME_LENGTH = 100
MAX_NOTE_LENGTH = 500
MAX_PASSWORD_LENGTH = 256
MAX_IDEMPOTENCY_KEY_LENGTH = 200
MAX_REGISTRY_LOGIN_LENGTH = 16 * 1024  # Some registries take a whole key file as the password.
MAX_PAGE_SIZE = 200
PEOPLE_PER_PAGE = 1000  # In a list with ticks, so that a whole class fits.
MAX_TICKS = 5000

MAX_CREDITS = 10**9  # In one amount.
MAX_BALANCE_CREDITS = 10**11  # Keeps a wallet well inside 64 bits of micro-credits.
MAX_HOURLY_RATE_CREDITS = 10**6

MAX_CARDS_PER_SESSION = 8
MAX_MODELS_PER_SESSION = 32
MAX_PRIORITY = 1000
MAX_CPUS = 1024
MAX_MEMORY_GIB = 64 * 1024
MAX_WORKSPACE_GIB = 100 * 1024
MAX_POLICY_SECONDS = 366 * 24 * 3600

MAX_SESSIONS_PER_PERSON = 500  # Those not yet terminated.
MAX_TOKENS_PER_PERSON = 100  # Those that still work.
MAX_TOKEN_DAYS = 366
MAX_LOG_BYTES = 64 * 1024

MAX_COMMAND_WORDS = 4096
MAX_COMMAND_BYTES = 60 * 1024  # Linux allows one argument twice that, and Kubernetes needs each $ doubled.
MAX_PATH_LENGTH = 1024
MAX_JOBS_PER_SESSION = 200  # Those not yet finished.
MAX_JOB_VARIABLES = 100
MAX_JOB_VARIABLES_BYTES = 32 * 1024
MAX_DEPENDENCIES = 100
MAX_JOBS_PER_SWEEP = 1000
MAX_ARRAY_INDEX = 10**9
MAX_SWEEP_BYTES = 8 * 1024 * 1024  # Of all its jobs' commands and variables.
MAX_UNFINISHED_SWEEP_JOBS = 10_000  # For each person.
MAX_JOB_ATTEMPTS = 10
MAX_SPOT_JOB_ATTEMPTS = 1000  # With those that ended because it had to yield.
MAX_JOB_LOG_LENGTH = 4 * 1024 * 1024  # In characters. The end is kept.
MAX_LONG_JOB_LOGS = 100  # For each person. The newest are kept.
