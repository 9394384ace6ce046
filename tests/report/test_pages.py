"""The same checks on every page, in real Chromium."""

import re
from contextlib import closing

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from botguard.cli.main import main
from botguard.model.history import VISITORS, Batch, Entry, InForce, Told, Totals
from botguard.model.rules import Decision
from botguard.model.sources import Source
from botguard.model.status import rule_status
from botguard.model.text import DAY, HOUR
from botguard.store.history.writer import HistoryWriter, Present
from tests.support.log_lines import FIREFOX, START, line
from tests.support.pages import PHONE, opened

PAGES = ["analyze", "replay", "history"]
SCREENS = [(PHONE, "light"), (PHONE, "dark"), (1280, "light"), (1280, "dark")]
ADDRESS = "2001:db8:aaaa:bbbb:cccc:dddd:eeee:1234"
URL = "/shop/a-very-long-name-of-a-category-of-goods/from-198.51.100.234/?filter_size=1234567"
BOTS = [
    "GPTBot",
    "Bytespider",
    "CCBot",
    "Amazonbot",
    "AhrefsBot",
    "SemrushBot",
    "MJ12bot",
    "DotBot",
]


def log():
    """45 days, with an incident on the 33rd."""
    lines = []
    for day in range(45):
        time = START + day * DAY
        lines += [line(bot, time + n, f"198.51.100.{200 + n}") for n, bot in enumerate(BOTS)]
        lines += [line(FIREFOX, time + HOUR, ADDRESS, URL, size=21_826_667)]
        if day == 32:
            lines += [line(time=time + 2 * HOUR + n, target=f"{URL}{n}") for n in range(4000)]
    return "".join(lines)


def write_history(folder):
    """The same days, as the daemon would have recorded them."""
    some = Totals(requests=900, pages=900, bytes=982_200_000, cpu_seconds=90)
    many = Totals(12_000, 12_000, 8000, 10**9, 400, 8000, 800, 2 * 10**9, 0.2)
    client = Source("client", "2001:db8:aaaa:bbbb::/64")
    with closing(HistoryWriter(folder)) as writer:
        for day in range(45):
            now = START + day * DAY
            hour, rules, incidents = int(now // HOUR), [], []
            entries = [Entry(hour, "shop.example.org", "crawler", bot, some) for bot in BOTS]
            entries.append(Entry(hour, "blog.example.org", VISITORS, VISITORS, some))
            if day == 32:
                entries.append(Entry(hour, "shop.example.org", "client", client.key, many))
                rule = Decision(client, "block", "limit", f"On {URL}", now, now + DAY)
                rules = [InForce(client.key, rule_status(rule, True))]
                incidents = [Told("rule", now, "warning", f"{client.key} blocked", rule.reason)]
            writer.write([Batch(str(day), entries)], Present(now, 288 - day, rules, incidents))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "access.log").write_text(log())
    config = folder / "botguard.toml"
    config.write_text(f'state_dir = "{folder}"\n[nginx]\nbinary = "{folder}/no-nginx"\n')
    commands = {
        "analyze": [folder / "access.log"],
        "replay": [folder / "access.log", "--instance-type", "t4g.nano", "--cpu-per-page", 2],
        "history": ["--since", "2024-01-25", "--until", "2024-03-09"],
    }
    write_history(folder)
    for name, words in commands.items():
        words = [name, *words, "--html", folder / f"{name}.html", "--config", config]
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return {name: folder / f"{name}.html" for name in commands}


@pytest.fixture(scope="module", params=PAGES)
def file(request, files):
    return files[request.param]


@pytest.fixture
def phone(browser, file):
    with opened(browser, file) as page:
        yield page


@pytest.mark.parametrize(("width", "scheme"), SCREENS)
def test_all_of_it_is_on_the_screen_and_can_be_read(browser, file, width, scheme):
    with opened(browser, file, width, scheme) as page:
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert page.evaluate("hiddenText()") == []
        assert page.evaluate("brokenNumbers()") == []
        text, shapes = page.evaluate("[textContrasts(), chartContrasts()]")
    assert min(text)[0] >= 4.5, min(text)
    assert min(shapes)[0] >= 3, min(shapes)


def test_the_culprit_and_its_urls_are_on_a_phones_first_screen(browser, files):
    with opened(browser, files["analyze"]) as page:
        first = page.locator(".verdict").first
        assert first.inner_text().startswith("ClaudeBot")
        assert URL in first.locator(".urls").inner_text()
        box = first.locator(".urls").bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]


def test_a_finger_can_hit_every_control(phone):
    """A bar is as wide as it is drawn. The arrows reach each one."""
    boxes = [box for box in phone.evaluate("tapTargets()") if 'style="left' not in box[2]]
    assert boxes
    assert [box for box in boxes if min(box[:2]) < 44] == []


def test_a_tap_shows_the_values_of_the_bar_under_it_and_the_arrows_reach_the_next_period(phone):
    chart = phone.locator(".chart").first
    period = chart.locator(".period b:visible")
    periods = chart.locator(".period b").all_text_contents()
    seen = []
    for strip in chart.locator(".plot label:visible").all():
        strip.scroll_into_view_if_needed()
        scrolled = phone.evaluate("scrollY")
        strip.tap()
        assert phone.evaluate("scrollY") == scrolled
        assert any(
            value[0].isdigit() for value in chart.locator(".key b:visible").all_inner_texts()
        )
        seen.append(periods.index(period.inner_text()))
    assert seen == list(range(len(periods)))

    chart.locator(".earlier:visible").tap()
    assert period.inner_text() == periods[seen[-1] - 1]
    chart.locator(".later:visible").tap()
    assert period.inner_text() == periods[seen[-1]]


def test_no_lines_outline_covers_another_line(browser, files):
    with opened(browser, files["replay"]) as page:
        drawn = page.locator(".chart path").evaluate_all("all => all.map(p => p.classList[0])")
    assert [name for name in drawn if name in ("halo", "line")] == ["halo"] * 2 + ["line"] * 2


def test_the_lowest_point_of_a_line_is_the_figure_in_the_verdict(browser, files):
    with opened(browser, files["replay"]) as page:
        stated = re.findall(r"stays at (\d+)", page.locator(".verdict").inner_text())
        shown = page.locator(".key b:visible").all_inner_texts()
    assert list(map(int, shown)) == pytest.approx(list(map(int, reversed(stated))), abs=1)


def test_a_chart_says_how_long_its_periods_are(phone):
    for chart in phone.locator(".chart").all():
        bars = chart.locator(".layer").count()
        assert ("Each bar is " if bars else "its lowest in 1 day") in chart.inner_text()


def test_a_long_table_of_days_shows_the_incident_and_a_search_finds_the_rest(browser, files):
    with opened(browser, files["analyze"]) as page:
        table = page.locator(".table", has=page.get_by_role("heading", name="By day"))
        days = table.locator("td:first-child:visible")
        assert "26 Feb" in days.all_inner_texts()
        assert "9 Mar" in days.all_inner_texts(), "the newest"
        assert days.count() < 45
        # Going to a text opens what a browser's search would.
        page.goto(f"{page.url}#:~:text=10%20Feb")
        expect(days).to_have_count(45)


def test_the_tallest_bar_is_the_figure_in_the_headline(browser, files):
    with opened(browser, files["analyze"]) as page:
        assert "4,000 requests" in page.locator(".verdict").first.inner_text()
        assert page.locator(".period b:visible").inner_text() == "26 Feb"
        assert page.locator(".key li:visible").first.inner_text().split() == ["ClaudeBot", "4,000"]
