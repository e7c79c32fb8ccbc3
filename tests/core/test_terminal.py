import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tqdm import tqdm

from apps.core import terminal
from apps.core.terminal import Span

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def shown(output):
    return "".join(span.text for span in terminal.render(output))


def training(epochs, steps):
    printed = io.StringIO()
    options = {"file": printed, "mininterval": 0, "miniters": 1, "bar_format": "{desc} {n}/{total}"}
    print("Loading.", file=printed)
    for epoch in tqdm(range(epochs), "epoch", position=0, **options):
        for _ in tqdm(range(steps), "step", leave=False, position=1, **options):
            pass
        tqdm.write(f"loss {epoch}", file=printed)
    print("Saved.", file=printed)
    return printed.getvalue()


def test_nested_bars_are_drawn_in_place_and_their_old_frames_are_not_needed():
    output = training(epochs=2, steps=1000)
    thinned = terminal.without_old_frames(output)

    assert shown(output) == shown(thinned) == "Loading.\nloss 0\nloss 1\nepoch 2/2\nSaved."
    assert len(thinned) < len(output) / 100


def test_bars_that_still_run_keep_their_latest_frames():
    output = training(epochs=2, steps=100)
    so_far = output[: output.rindex("step 70/100") + len("step 70/100")]

    assert shown(terminal.without_old_frames(so_far)) == "Loading.\nloss 0\nepoch 1/2\nstep 70/100"


def test_the_next_attempt_is_not_drawn_over_the_bars_of_one_that_was_cut_short():
    first = "\repoch 1/2\n\rstep 70/100 of a bar that is longer than the mark\n\rloss 0.5\x1b[A\x1b[A\x1b[31m"
    then = "[gShare: Attempt 2 follows.]\nLoading."

    assert terminal.render(f"{first}\n{then}") == (
        Span(f"epoch 1/2\nstep 70/100 of a bar that is longer than the mark\nloss 0.5\n{then}"),
    )


@pytest.mark.parametrize("output", ["a\rb\rc\n", "row\r\n" * 100, "".join(f"\r{n}%\r100%\n" for n in range(99))])
def test_what_is_no_progress_bar_is_kept_as_it_is(output):
    assert terminal.without_old_frames(output) == output


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("abcdef\rXY\n", "XYcdef"),
        ("1/3\b\b\b2/3\x1b[K\r\n", "2/3"),
        ("\r⚠️ 学習 e\u0301 goes on", "⚠️ 学習 e\u0301 goes on"),
        ("\x1b]0;title\aa\x1b[?25l\x1b[?4mb\x1b[1;2Ac\x1b(Bd\r", "abcd"),
        ("\x1b]never closed\nnext\r", "never closed\nnext"),
        ("before\n\x1b[H\x1b[2Jafter", "before\nafter"),
        ("\r" + "long " * 200 + "line\nshort", "long " * 200 + "line\nshort"),
        ("\r" + "\n".join(map(str, range(500))), "\n".join(map(str, range(500)))),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_text_is_never_lost_to_a_control_code(output, text):
    assert shown(output) == text


def test_colours_become_the_nearest_that_the_page_has():
    output = "\x1b[1;31mE\x1b[0m \x1b[93mW\x1b[38;5;46mG\x1b[38;2;20;40;250mB\x1b[30;43mblack"

    assert terminal.render(output) == (
        *(Span("E", "red bold"), Span(" "), Span("W", "yellow"), Span("G", "green"), Span("B", "blue")),
        Span("black"),
    )


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"\x1b[];0129ABCDGHJKm?#\r\n\b\t\a\x9bé学\u200d", "\x1b[", "38;5;", "38;2;", "999"])))
def test_any_output_can_be_shown(pieces):
    assert not set(shown("".join(pieces))) & set("\x1b\r\b\a\x9b")
