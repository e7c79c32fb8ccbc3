"""The operators and functions that gShare knows to read no series but those of their arguments.

That is why this is a list of what is allowed: `info()`, for one, looks up series for which no selector is written.
"""

from enum import StrEnum
from typing import NamedTuple


class Type(StrEnum):
    """As the API names them in `resultType`."""

    SCALAR = "scalar"
    VECTOR = "vector"
    MATRIX = "matrix"
    STRING = "string"

    @property
    def description(self) -> str:
        return {"vector": "an instant vector", "matrix": "a range vector"}.get(self, f"a {self}")


class Signature(NamedTuple):
    required: tuple[Type, ...]
    result: Type = Type.VECTOR
    optional: Type | None = None
    optional_repeats: bool = False


SCALAR, VECTOR, MATRIX, STRING = Type

SET_OPERATORS = frozenset({"and", "or", "unless"})
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
PRECEDENCE = {
    "or": 1,
    **dict.fromkeys(["and", "unless"], 2),
    **dict.fromkeys(COMPARISONS, 3),
    **dict.fromkeys(["+", "-"], 4),
    **dict.fromkeys(["*", "/", "%", "atan2"], 5),
    "^": 6,
}

AGGREGATIONS = {
    **dict.fromkeys(["sum", "avg", "count", "min", "max", "group", "stddev", "stdvar"], Signature((VECTOR,))),
    **dict.fromkeys(["topk", "bottomk", "quantile", "limitk", "limit_ratio"], Signature((SCALAR, VECTOR))),
    "count_values": Signature((STRING, VECTOR)),
}

_OF_A_VECTOR = """
    abs absent acos acosh asin asinh atan atanh ceil cos cosh deg exp floor histogram_avg histogram_count
    histogram_stddev histogram_stdvar histogram_sum ln log10 log2 rad sgn sin sinh sort sort_desc sqrt tan tanh
    timestamp
"""
_OF_A_RANGE = """
    absent_over_time avg_over_time changes count_over_time delta deriv first_over_time idelta increase irate
    last_over_time mad_over_time max_over_time min_over_time present_over_time rate resets stddev_over_time
    stdvar_over_time sum_over_time ts_of_first_over_time ts_of_last_over_time ts_of_max_over_time ts_of_min_over_time
"""
_OF_A_TIME = "day_of_month day_of_week day_of_year days_in_month hour minute month year"
FUNCTIONS = {
    **dict.fromkeys(_OF_A_VECTOR.split(), Signature((VECTOR,))),
    **dict.fromkeys(_OF_A_RANGE.split(), Signature((MATRIX,))),
    **dict.fromkeys(_OF_A_TIME.split(), Signature((), optional=VECTOR)),
    "clamp": Signature((VECTOR, SCALAR, SCALAR)),
    "clamp_max": Signature((VECTOR, SCALAR)),
    "clamp_min": Signature((VECTOR, SCALAR)),
    "double_exponential_smoothing": Signature((MATRIX, SCALAR, SCALAR)),
    "histogram_fraction": Signature((SCALAR, SCALAR, VECTOR)),
    "histogram_quantile": Signature((SCALAR, VECTOR)),
    "holt_winters": Signature((MATRIX, SCALAR, SCALAR)),
    "label_join": Signature((VECTOR, STRING, STRING), optional=STRING, optional_repeats=True),
    "label_replace": Signature((VECTOR, STRING, STRING, STRING, STRING)),
    "pi": Signature((), SCALAR),
    "predict_linear": Signature((MATRIX, SCALAR)),
    "quantile_over_time": Signature((SCALAR, MATRIX)),
    "round": Signature((VECTOR,), optional=SCALAR),
    "scalar": Signature((VECTOR,), SCALAR),
    "sort_by_label": Signature((VECTOR,), optional=STRING, optional_repeats=True),
    "sort_by_label_desc": Signature((VECTOR,), optional=STRING, optional_repeats=True),
    "time": Signature((), SCALAR),
    "vector": Signature((SCALAR,)),
}
ABSENCES = frozenset({"absent", "absent_over_time"})
SORTS = frozenset({"sort", "sort_desc", "sort_by_label", "sort_by_label_desc"})

NEVER_METRIC_NAMES = frozenset({"atan2", "bool", "group_left", "group_right", "ignoring", "on", "inf", "nan"})
NEVER_GROUPING_LABELS = frozenset({"without", "inf", "nan"})
# Words with a meaning in some version of Prometheus or in VictoriaMetrics. Their case does not matter.
KEYWORDS = frozenset(
    {
        *AGGREGATIONS,
        *SET_OPERATORS,
        *NEVER_METRIC_NAMES,
        *("by", "without", "offset", "start", "end", "step", "range", "anchored", "smoothed"),
        *("fill", "fill_left", "fill_right", "default", "if", "ifnot", "limit", "prefix", "with", "keep_metric_names"),
    }
)
