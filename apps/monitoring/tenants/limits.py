"""What one request may ask of the store. docs/lead/team-metrics.md lists these for readers."""

from datetime import timedelta

MAX_CREDENTIAL_LENGTH = 16 * 1024
MAX_FORM_BYTES = 128 * 1024  # The longest query, with every byte escaped, fits.
MAX_PARAMETERS = 100
MAX_SELECTORS = 50  # In `match[]`.
MAX_POINTS = 11_000  # For each series, as in Prometheus.
MAX_SUBQUERY_POINTS = 500_000
MAX_YEARS_AWAY = 10  # Of an `@`.
LOOKBACK = timedelta(minutes=5)  # How far Prometheus looks back for a series' latest sample.

MAX_BINDINGS_PER_GROUP = 200  # Those in force.
MAX_TOKENS_PER_GROUP = 100  # Those that still work.
