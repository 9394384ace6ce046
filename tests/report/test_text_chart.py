from hypothesis import given
from hypothesis import strategies as st

from botguard.report.text_chart import chart

START = 1_706_140_800  # 25 January 2024


def hourly(*values, since=0):
    return [(START + (since + n) * 3600, value) for n, value in enumerate(values)]


def test_a_line_and_its_dotted_forecast():
    series = {"balance": hourly(100, 100, 50), "forecast": hourly(50, 0, 0, since=2)}
    assert chart(series, 38, 3) == [
        "100 ┤─────────────╮",
        " 50 ┤             ╰───···",
        "  0 ┤                    ·············",
        "     25 Jan 00:00     25 Jan 04:00 UTC",
        "     ── balance   ·· forecast",
    ]


def test_a_short_dip_in_a_long_series_still_shows():
    values = [100] * 5000
    values[1234] = 0
    assert "╰" in chart({"balance": hourly(*values)}, 60, 5)[4]


def test_the_scale_reaches_the_top_given_and_any_debt():
    lines = chart({"net": hourly(10, -50)}, 60, 4, top=288)
    assert (lines[0].split()[0], lines[3].split()[0]) == ("288", "-50")


def test_nothing_to_draw_draws_nothing():
    assert chart({"balance": []}, 80, 8) == []


points = st.lists(st.tuples(st.floats(0, 4e9), st.floats(-1e6, 1e6)), max_size=20).map(sorted)


@given(points.filter(bool), points, st.integers(1, 200), st.integers(2, 20))
def test_it_keeps_to_its_size(first, second, width, height):
    lines = chart({"first": first, "second": second}, width, height)
    assert len(lines) == height + 2
    assert max(map(len, lines)) <= width
