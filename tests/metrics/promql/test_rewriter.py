import math
import sys

import pytest

from apps.metrics.promql import QueryRefused, confine, confine_selector, vocabulary
from apps.metrics.promql.parser import MAX_LENGTH, MAX_NESTING, MAX_TERMS
from apps.metrics.promql.regexes import MAX_IN_FULL
from tests.metrics.promql import generator, tenants
from tests.metrics.promql.oracle import MATCHER, Oracle, unconfined
from tests.support.prometheus import shared_prometheus

pytestmark = pytest.mark.embedded

OURS = 'ns="a"'

AWKWARD_BUT_VALID = [
    # Values that another library's printer turned into syntax.
    """M{gpu='0"} or M{gpu="1'}""",
    'M{a=`\\`} or M{a=`"}`}',
    *[r'M{a="a\\.b"}', r'M{a="\xc3\xa9\xff\101\a\U0001F600é"}', r"M{a=~`\Q.\E[[]`}", "M{a=`x\r\ny`}", '"M"', '("M")'],
    *["M # c\r+ N", "M[5m # c\n]", "M{# }\na='b'}", "M{a='#'}", "M #"],
    *["M[5m:]", "M[1500ms]", "M[1y2w3d4h5m6s7ms:1h]", "M @ -10", "M @ +010", "M offset 1m [5m:] offset 2m @ end()"],
    *["+M", "- - M ^ -N * 2", "M / ignoring() group_left N", "M * on(a) group_right() (N)", "1 + on() 2", "1.e3*M"],
    *["SUM BY (by, on, bool,) (sum)", "offset offset 5m", "and and and", "sum offset 5m", "start @ start()", "rate"],
    *["count(count) by (count)", "M{nan='1',or='2',offset='3'}", ":a:b:", "limitk", "info", "a > bool on(b) c", "fill"],
    *["{a=~'.+'}", "{a!=''}", "{a!~'.*'}", r"{a=~'\\b'}", "{__name__='a',__name__='b'}", "rate((M[5m]))", "-Inf"],
]
# What atheris found: valid queries that were refused,
FOUND_BY_FUZZING = ["holt_winters(e @END ( )[2m ], .9, .9)", "M @ start() [5m] offset 1m"]
# and typos that we go on refusing. Prometheus 2.42 takes any letter between square brackets for a subquery's colon.
SLIPS_OF_PROMETHEUS = ["(M)[10m\r\nx]", "M[5m x1m]"]


@pytest.fixture(scope="module")
def oracle():
    return Oracle(shared_prometheus())


@pytest.mark.parametrize(
    "queries",
    [tenants.CASES, AWKWARD_BUT_VALID, FOUND_BY_FUZZING, generator.queries(2, 200, now=1_700_000_000)],
    ids=["listed", "awkward", "fuzzed", "generated"],
)
def test_prometheus_reads_the_same_query_but_for_the_matcher(oracle, queries):
    assert [query for query in queries if not oracle.check(query)] == []


def test_keywords_are_names_wherever_prometheus_lets_them_be(oracle):
    places = ["{}", "{}[5m]", "a + {}", "{} + a", "a{{{}='b'}}", "sum by ({}) (a)", "{}(a)", "a {} b", "a > {} {{}}"]
    accepted = [oracle.check(place.format(word)) for word in sorted(vocabulary.KEYWORDS) for place in places]
    assert 0 < sum(accepted) < len(accepted)


def test_a_selector_that_matches_the_empty_string_is_refused_as_by_prometheus(oracle):
    atoms = [r"\pL", r"[\P{Greek}]", r"\x{0}", r"\\pL", r"\Q\p\E", r"\b", "^", "(a|)", "[{0}]", "\\"]
    repeats = ["", "*", "{0}", "{0,999}", "{999}", "{1,}", "{00}", "{0,01}", "{,1}"]
    accepted = [oracle.check(f"{{a=~`{atom}{repeat}`}}") for atom in atoms for repeat in repeats]
    assert 0 < sum(accepted) < len(accepted)
    assert confine(r"{a=~`(\pL{999})`}", OURS).text  # Too large for us to compile as it stands.


def test_the_oracle_notices_a_selector_without_the_matcher():
    formatted = f'sum by (a) (M{{{MATCHER}}}) or or and N{{a="{MATCHER[:10]}"}} > bool rate(sum[5m] offset 1m)'
    assert unconfined(formatted) == ["or", f'N{{a="{MATCHER[:10]}"}}', "sum"]


@pytest.mark.parametrize("query", SLIPS_OF_PROMETHEUS)
def test_a_typo_that_prometheus_lets_through_is_refused(query):
    with pytest.raises(QueryRefused):
        confine(query, OURS)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('{"gpu.util", "a.b"="c"}', '{ns="a",__name__="gpu.util","a.b"="c"}'),
        ("""sum by ('a") (M) or sum by ("b') (M)""", r'sum by ("a\") (M) or sum by (\"b") (M{ns="a"})'),
        ("rate(M[300] offset 1.5) * 1h + 1_000", 'rate(M{ns="a"}[300] offset 1.5) * 1h + 1_000'),
        ("limitk(scalar(M), N)", 'limitk(scalar(M{ns="a"}), N{ns="a"})'),
        ("sort_by_label(mad_over_time(M[1h]), 'a')", 'sort_by_label(mad_over_time(M{ns="a"}[1h]), "a")'),
    ],
)
def test_the_syntax_of_prometheus_3_is_confined_too(query, expected):
    assert confine(query, OURS).text == expected


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("info(M)", "cannot be confined"),
        ("with (f = M) f", "cannot be confined"),
        ("M{a='b' or c='d'}", "Expected ',' or '}' at position 9, but found 'or'"),
        ("M default N", "Expected an operator"),
        ("M[5m * 2]", "Expected ':' or ']'"),
        ("", "the query ends"),
        ("sum(M", "the query ends"),
        ("M{a='b}", "Unclosed string at position 5"),
        ("M\N{NO-BREAK SPACE}+ 1", "Unexpected character at position 2"),
        ("M[\N{ARABIC-INDIC DIGIT FIVE}m]", "Unexpected character"),
        ("M{a='\ud800'}", "not valid Unicode"),
        (r'M{a=~"\d"}', "Double the backslash"),
        (r'M{a="\UFFFFFFFF"}', "invalid escape"),
        ("{}", "needs a metric name"),
        ("{a=~'.*',b!='c',d=''}", "needs a metric name"),
        ("{a=~'('}", "regular expression"),
        (r"M{cluster=~`\pL+`}", "Name the clusters"),
        ("M{__name__='N'}", "set twice"),
        ("rate(M)", r"Argument 1 of rate\(\) must be a range vector, not an instant vector"),
        ("topk(M)", "takes 2 arguments, not 1"),
        ("sum(M)[5m]", r"For a subquery, write \[5m:\]"),
        ("(M[5m])[5m:]", "needs an instant vector"),
        ("M[5m:0s]", "at least 1ms"),
        ("M[1m1h]", "neither a number nor a duration"),
        (f"M[{'9' * 5000}y]", "out of range"),
        ("M @ NaN", "Expected a Unix time"),
        ("M @ 1e999", "out of range"),
        ("1 < 2", "write '< bool'"),
        ("M and 1", "two instant vectors"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_refusal_says_what_is_wrong(query, words):
    with pytest.raises(QueryRefused, match=words) as refusal:
        confine(query, OURS)
    assert len(str(refusal.value)) < 200


@pytest.mark.parametrize(
    ("make", "most", "words"),
    [
        (lambda count: "M" * count, MAX_LENGTH, "characters"),
        (lambda count: "(" * count + "M" + ")" * count, MAX_NESTING - 1, "nested"),
        (lambda count: "sum(" * count + "M" + ")" * count, MAX_NESTING - 1, "nested"),
        (lambda count: "-" * count + "M", MAX_NESTING - 1, "nested"),
        (lambda count: "M" + "^M" * count, MAX_NESTING - 1, "nested"),
        (lambda count: "+".join(f"M{{cluster=~'{index}'}}" for index in range(count)), MAX_IN_FULL, "different"),
        (lambda count: "+".join("M" * count), MAX_TERMS, "terms"),
    ],
)
def test_each_limit_is_usable_and_one_more_is_refused(make, most, words):
    query = confine(make(most), OURS)
    assert query.text.count(OURS) == len(query.selectors)
    assert (query.is_per_series, query.reach(0, 0).earliest) == ("sum" not in query.text, 0)
    with pytest.raises(QueryRefused, match=words):
        confine(make(most + 1), OURS)


@pytest.mark.parametrize("piece", ["M+", "(M{a=`b`}==0)or ", "absent(M)or ", "#\n"])
def test_work_grows_with_the_length_and_no_faster(piece):
    def calls(count):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            query = confine(piece * count + "M", OURS)
            _ = query.text, query.is_per_series, query.reach(0, 0)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(200) <= 10.1 * calls(20)


def test_a_match_parameter_is_one_plain_selector():
    assert confine_selector("M{b=~'c'} # d", OURS) == 'M{ns="a",b=~"c"}'
    for text in ["M[5m]", "M offset 1m", "M or N", "sum(M)", "(M)", "{}", "1", ""]:
        with pytest.raises(QueryRefused):
            confine_selector(text, OURS)


def test_empty_matchers_are_a_mistake_and_not_a_query_for_everything():
    with pytest.raises(ValueError, match="no matchers"):
        confine("M", " ")


def test_absent_takes_no_labels_from_our_matchers():
    assert confine("absent((M{b='c'}))", 'ns="a.b"').text == r'absent((M{ns=~"a\\.b",b="c"}))'


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("1", (1000, 2000, 0, 1)),
        ("rate(M[5m] offset 1m) + M offset -10s", (640, 2010, 0, 1)),
        ("M[1m] @ 0x100 offset 6s", (190, 2000, 0, 1)),
        ("M @ 010", (8, 2000, 0, 1)),
        ("M @ end() offset -1m", (1000, 2060, 0, 1)),
        ("max_over_time(rate(M[1m])[10m:1m] offset 1m)[100s:10s]", (180, 2000, 110, 100)),
        ("(M @ start() offset 15m)[5m:1m]", (100, 2000, 1300 / 60, 5)),
        ("vector(1)[1s:1ms]", (999, 2000, 1_001_000, 1000)),
        ("M[1m:] @ 5000", (1000, 5000, 4, 4)),
    ],
)
def test_reach_counts_ranges_offsets_pins_and_subqueries(query, expected):
    assert all(map(math.isclose, confine(query, OURS).reach(1000, 2000), expected))


def test_only_what_keeps_clusters_apart_is_per_series():
    apart = ["rate(M[5m]) * 2 > time()", "M / N", "M and on(cluster, a) N", "sum without (a) (M)", "M[5m:]"]
    apart += ["topk by (cluster) (3, M)", "histogram_quantile(.5, M)", "label_replace(M, 'a', 'cluster', 'b', '')"]
    together = ["1", "sum(M)", "sum without (cluster) (M)", "M / on(a) N", "M / ignoring(cluster) N", "absent(M)"]
    together += ["M / scalar(N)", "M or vector(0)", "M and hour()", "sort(M)", "count_values without () ('cluster', M)"]
    together += ["label_replace(M, 'a', '$1', ('cluster'), '(.*)')", "label_join(M, 'cluster', '', 'a')"]
    assert [query for query in apart + together if confine(query, OURS).is_per_series] == apart


def test_cluster_matchers_are_decided_for_each_cluster_and_selector():
    query = confine("M{cluster=~'e.*',a='b'} or N{cluster='west'}", OURS)
    assert query.on_cluster("east", 'ns="e"').text == 'M{ns="e",a="b"} or N{ns="e",cluster="",cluster!=""}'
    assert [query.reads_cluster(name) for name in ("east", "west", "northeast")] == [True, True, False]


def test_operators_group_as_in_prometheus():
    def grouped(node):
        if hasattr(node, "operator"):
            return f"({grouped(node.left)} {node.operator} {grouped(node.right)})"
        return f"(-{grouped(node.inner)})" if hasattr(node, "sign") else node.name

    tree = confine("a or b unless c > d - e - -f ^ g ^ h * i", OURS).tree
    assert grouped(tree) == "(a or (b unless (c > ((d - e) - ((-(f ^ (g ^ h))) * i)))))"
