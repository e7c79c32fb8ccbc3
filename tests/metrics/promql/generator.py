"""Random queries from the grammar of Prometheus 2.42, on the series of `tenants.py`. It shares nothing with the parser.

Each is a list of tokens until the end, so that any gap may get a comment.
"""

import random

METRICS = ["DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_FB_USED", "container_cpu_usage_seconds_total", "job:wait:bucket"]
KEYWORD_METRICS = ["sum", "offset", "by", "and", "start", "Group", "without", "count_values"]
LABELS = ["namespace", "pod", "gpu", "UUID", "Hostname", "le", "on", "bool", "offset", "cluster"]
VALUES = {
    "namespace": ["team-a", "team-b", "team-ab", "team-.*", ".*", ".+", "", "team-b|"],
    "pod": ["train-0", "train-1", r"train-\d+", "", "[^x]*", '0"} or DCGM_FI_DEV_FB_USED{gpu="1', "é#\\\\"],
    "gpu": ["0", "1", "0|2", "[1-9]"],
    "Hostname": ["node.n0", r"node\.n1", "(?i)NODE.*"],
    "on": ["yes", ""],
}
OF_VECTOR = """
    abs absent acos acosh asin asinh atan atanh ceil cos cosh day_of_month day_of_week day_of_year days_in_month deg exp
    floor histogram_count histogram_sum hour ln log10 log2 minute month rad round sgn sin sinh sort sort_desc sqrt tan
    tanh timestamp year
"""
OF_RANGE = """
    absent_over_time avg_over_time changes count_over_time delta deriv idelta increase irate last_over_time
    max_over_time min_over_time present_over_time rate resets stddev_over_time stdvar_over_time sum_over_time
"""
# One letter for each argument: a vector, a range, a scalar, a fraction, a label's name or any text.
OTHER_FUNCTIONS = [
    *[("clamp", "vss"), ("clamp_max", "vs"), ("clamp_min", "vs"), ("round", "vs"), ("vector", "s"), ("hour", "")],
    *[("histogram_quantile", "fv"), ("histogram_fraction", "ssv"), ("holt_winters", "rff"), ("predict_linear", "rs")],
    *[("quantile_over_time", "fr"), ("label_replace", "vltlt"), ("label_join", "vlt"), ("label_join", "vltll")],
]
FUNCTIONS = [
    *((name, "v") for name in OF_VECTOR.split()),
    *((name, "r") for name in OF_RANGE.split()),
    *OTHER_FUNCTIONS,
]
AGGREGATIONS = [
    *((name, "v") for name in ["sum", "avg", "count", "min", "max", "group", "stddev", "stdvar"]),
    *[("topk", "sv"), ("bottomk", "sv"), ("quantile", "fv"), ("count_values", "lv")],
]
ARITHMETIC = ["+", "-", "*", "/", "%", "^", "atan2"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
NUMBERS = ["0", "1", "2", "3", "50", "2.", ".5e1", "1E+2", "0x1F", "010", "Inf", "nan"]
GAPS = [" "] * 30 + ["\t", "\n", "\r\n", ' # x{y="\n', " #'\r"]


def queries(seed, count, *, now):
    return [_Generator(f"{seed}/{index}", now).query() for index in range(count)]


class _Generator:
    def __init__(self, seed, now):
        self.random, self.now = random.Random(seed), now
        self.pick = self.random.choice

    def query(self):
        tokens = self.pick([self.vector] * 8 + [self.scalar, self.range])(self.pick([1, 2, 2, 3]))
        text = ""
        for token in tokens:
            is_needed = text[-1:].isalnum() or text[-1:] in "._" or text[-1:] in "<>=!"
            text += (self.pick(GAPS) if is_needed or self.sometimes() else "") + token
        return text

    def sometimes(self, chance=0.25):
        return self.random.random() < chance

    def keyword(self, *words):
        return self.pick([str, str, str.upper, str.title])(self.pick(words))

    def vector(self, depth):
        if depth <= 0:
            return [*self.selector(), *self.timing()]
        return self.pick([self.call] * 4 + [self.aggregation, self.binary] * 3 + [self.wrapped])(depth - 1)

    def scalar(self, depth):
        if depth <= 0 or self.sometimes(0.4):
            return self.pick([["time", "(", ")"], ["pi", "(", ")"], *([number] for number in NUMBERS)])
        if self.sometimes(0.6):
            return ["scalar", "(", self.keyword("count", "max", "sum"), "(", *self.vector(depth - 1), ")", ")"]
        operator = [self.pick(COMPARISONS), "bool"] if self.sometimes() else [self.pick(ARITHMETIC)]
        return ["(", *self.scalar(depth - 1), *operator, *self.scalar(depth - 1), ")"]

    def range(self, depth):
        length = self.pick(["2m", "5m", "1h", "10m30s", "90000ms"])
        if depth <= 0 or self.sometimes(0.5):
            tokens = [*self.selector(), f"[{length}", "]", *self.timing()]
        else:
            inner = self.vector(0) if self.sometimes() else ["(", *self.vector(depth - 1), ")"]
            tokens = [*inner, self.pick(["[5m:", "[10m:2m", "[ 4m : 45s"]), "]", *self.timing()]
        return ["(", *tokens, ")"] if self.sometimes(0.1) else tokens

    def wrapped(self, depth):
        return self.pick([["("], ["-", "("], ["+", "-", "("]]) + self.vector(depth) + [")"]

    def call(self, depth):
        name, arguments = self.pick(OTHER_FUNCTIONS if self.sometimes() else FUNCTIONS)
        return [name, *self.arguments(arguments, depth)]

    def aggregation(self, depth):
        name, arguments = self.pick(AGGREGATIONS)
        grouping = [self.keyword("by", "without"), *self.labels()] if self.sometimes(0.7) else []
        parts = self.random.sample([grouping, self.arguments(arguments, depth)], 2)
        return [self.keyword(name), *parts[0], *parts[1]]

    def binary(self, depth):
        left, right = self.vector(depth), self.vector(depth)
        operator = [self.keyword(*ARITHMETIC, *COMPARISONS)]
        if operator[0] in COMPARISONS and self.sometimes():
            operator.append(self.keyword("bool"))
        if self.sometimes():
            left, right = self.random.sample([left, self.scalar(depth)], 2)
        elif self.sometimes(0.4):
            operator = [self.keyword("and", "or", "or", "unless")]
            operator += [self.keyword("on", "ignoring"), *self.labels()] if self.sometimes(0.5) else []
        elif self.sometimes():
            operator += [self.keyword("on"), "(", ")", self.keyword("group_left"), *self.pick([[], self.labels()])]
            right = ["max", "(", *right, ")"]
        elif self.sometimes():
            operator += [self.keyword("ignoring"), "(", ")", self.keyword("group_right"), "(", "le", ")"]
        return [*left, *operator, *right]

    def arguments(self, kinds, depth):
        makers = {
            "v": self.vector,
            "r": self.range,
            "s": self.scalar,
            "f": lambda _: [self.pick(["0.5", ".9"])],
            "l": lambda _: [self.string(self.pick(LABELS))],
            "t": lambda _: [self.string(self.pick(["(.*)", "$1", "team-b", "up{", "#"]))],
        }
        return self.listed("(", [makers[kind](depth) for kind in kinds], ")")

    def labels(self):
        labels = self.random.sample(LABELS, self.pick([0, 1, 1, 2, 3]))
        return self.listed("(", [[label] for label in labels], ")", trailing_comma=self.sometimes())

    def selector(self):
        name = self.pick(KEYWORD_METRICS if self.sometimes(0.15) else METRICS)
        matchers = [self.matcher() for _ in range(self.pick([0, 0, 0, 1, 1, 2]))]
        if self.sometimes(0.15):
            name, matchers = "", [*matchers, ["__name__", self.pick(["=", "=~"]), self.string(name)]]
        braces = self.listed("{", matchers, "}", trailing_comma=self.sometimes())
        return [name, *braces] if matchers or self.sometimes() else [name]

    def matcher(self):
        label = self.pick(["namespace", *VALUES])
        return [label, self.pick(["=", "!=", "!=", "=~", "=~", "!~"]), self.string(self.pick(VALUES[label]))]

    def timing(self):
        offset = [self.keyword("offset"), *self.pick([["5m"], ["-", "1m"], ["1m30s"]])]
        at = ["@", *self.pick([[self.keyword("start", "end"), "(", ")"], [f"{self.now - 600.5}"], [hex(self.now)]])]
        chosen = [part for part in self.random.sample([offset, at], 2) if self.sometimes(0.15)]
        return [token for part in chosen for token in part]

    def string(self, value):
        quote = self.pick('""\'`')
        return quote + "".join(each if quote == "`" else self.escaped(each, quote) for each in value) + quote

    def escaped(self, character, quote):
        if self.sometimes(0.1):
            code, data = ord(character), character.encode()
            by_byte = ["".join(form.format(byte) for byte in data) for form in ("\\x{:02x}", "\\{:03o}")]
            return self.pick([f"\\u{code:04x}", f"\\U{code:08X}", *by_byte])
        return f"\\{character}" if character in (quote, "\\") else character

    def listed(self, opening, items, closing, *, trailing_comma=False):
        tokens = [token for item in items for token in (*item, ",")]
        return [opening, *(tokens if trailing_comma else tokens[:-1]), closing]
