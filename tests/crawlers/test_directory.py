"""Agents here are written for these tests, in the shapes that real ones take."""

import json
import re
import tracemalloc

import crawleruseragents
import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.crawlers import directory as module
from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.long_tail import LESSER_AI
from botguard.model.bots import CATEGORIES
from botguard.settings.policy import CustomCrawler
from tests.support.log_lines import CLAUDE, FIREFOX, GOOGLE
from tests.support.nginx import Nginx, rule

WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
CHROME = f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Chrome/131.0.0.0 Safari/537.36"
HEADLESS = CHROME.replace("Chrome/", "HeadlessChrome/")
EXPLORER = "Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1; Trident/4.0; {})".format
PHONE = (
    f"Mozilla/5.0 (Linux; Android 13; {{}}) {WEBKIT} Chrome/120.0 Mobile Safari/537.36{{}}".format
)

BOTS = [
    (CLAUDE, "ClaudeBot", "ai-training"),
    ("claudebot", "ClaudeBot", "ai-training"),
    ("Claude-User (claude-code/2.1; +claudebot@anthropic.com)", "Claude-User", "ai-user"),
    (f"{CHROME}; compatible; OAI-SearchBot/1.0", "OAI-SearchBot", "ai-search"),
    (PHONE("Nexus 5X", " (compatible; Googlebot/2.1)"), "Googlebot", "search"),
    ("Googlebot-Image/1.0", "Googlebot", "search"),
    ("TelegramBot (like TwitterBot)", "TelegramBot", "social"),
    ("Feedly/1.0 (like FeedFetcher-Google)", "Feedly", "feed"),
    ("Uptime-Kuma/1.23.0", "Uptime-Kuma", "monitor"),
    ("Blackbox-Exporter/0.28.0", "Blackbox-Exporter", "monitor"),
    ("Blackbox Exporter/0.25.0", "Blackbox Exporter", "monitor"),
    ("vm_promscrape", "vm_promscrape", "monitor"),
    ("Alloy/v1.4.0 (linux; docker)", "Alloy", "monitor"),
    ("Envoy/HC", "Envoy/HC", "monitor"),
    ("curl/8.5.0", "curl", "tool"),
    ("Mozilla/5.0 (compatible; SeekportBot; +https://bot.seekport.com)", "Seekport", "search"),
    (f"{CHROME} GTmetrix", "GTmetrix", None),
    ("Mozilla/5.0 (compatible; Inkwellbot/0.3; +https://inkwell.example)", "Inkwellbot", "unknown"),
    (f"{CHROME} (compatible; Lantern/2)", "Lantern", "unknown"),
    (f"{CHROME} PriceCrawler/1", "PriceCrawler", "unknown"),
    (f"{CHROME} (+https://survey.example/about)", "survey.example", "unknown"),
    ("Shelfbot/1.0 python-requests/2.31", "Shelfbot", "unknown"),
    ("Lantern/2 (ops@lantern.example)", "Lantern", "unknown"),
    ("tiny-http/0.4 (https://code.example/tiny-http)", "tiny-http", "tool"),
    ("Stripe/1.0 (+https://stripe.com/docs/webhooks)", "Stripe", "tool"),
    ("Till-Webhooks/2 (ops@till.example)", "Till-Webhooks", "tool"),
    ("Pocket Ledger/4.2", "Pocket Ledger", "tool"),
    (f"{CHROME}; compatible; Kimi-User/1.0", "Kimi-User", "ai-user"),
    ("bedrockbot-7f3a", "bedrockbot", "ai-training"),
    (f"{CHROME} (compatible; Google-GeminiNotebook)", "Google-GeminiNotebook", "ai-user"),
    ("Mozilla/5.0 (compatible; Yeti/1.1; +https://naver.me/spd)", "Yeti", "search"),
    ("DigitalOcean Uptime Probe 1.0 (https://digitalocean.com)", None, "monitor"),
    ("Lantern Uptime Probe/1.0 (https://lantern.example)", "Lantern Uptime Probe", "monitor"),
    ("lantern-healthcheck/2", "lantern-healthcheck", "monitor"),
    (f"{CHROME} LanternSynthetics/3", "LanternSynthetics", "monitor"),
    ("Lantern/2 (+https://lantern.example/uptime)", "Lantern", "monitor"),
    ("Lantern Media Monitoring (+https://lantern.example)", None, "unknown"),
    ("LanternMonitorCrawler/1", None, "unknown"),
    ("Lightpanda/1.0", "Lightpanda", "ai-training"),
    (HEADLESS, "HeadlessChrome", "unknown"),
    (f"{HEADLESS} Chrome-Lighthouse", "Chrome-Lighthouse", "tool"),
    (f"{HEADLESS} GTmetrix", "GTmetrix", None),
]
PEOPLE = [
    *("", "-", " ", CHROME, FIREFOX, "Lynx/2.9.0 libwww-FM/2.14 SSL-MM/1.4.1"),
    *(PHONE(model, "") for model in ("CUBOT X30", "Fever", "Sonic 4G", "Yeti", "Robot Mini")),
    PHONE("CPH2591 Build/AP3A.240617.008; wv", " MetaIAB Facebook"),
    PHONE("Pixel 8; wv", " WhatsApp/2.24"),
    PHONE("Pixel 8; wv", " Viber/21.0"),
    PHONE("Pixel 8; wv", " [FB_IAB/FB4A;FBCR/carrier.de;]"),
    CHROME.replace("Chrome/", "Notion/3.1 Electron/30.0 Chrome/"),
    CHROME.replace("Chrome/131.0.0.0", "Fluid/2.1"),
    EXPLORER("SearchToolbar 1.2; Embedded from http://toolbar.example/"),
    "Nokia6300/2.0 (07.21) Profile/MIDP-2.0 Configuration/CLDC-1.1",
    "Opera/9.80 (J2ME/MIDP; Opera Mini/4.2/28.3; U; en) Presto/2.8",
    "DoCoMo/2.0 N905i(c100;TB;W24H16)",
    "Mozilla/4.7 [en] (WinNT; U)",
    "Dalvik/2.1.0 (Linux; U; Android 12; SM-A125F Build/SP1A)",
]
EXAMPLES = [a for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for a in entry["instances"]]


@pytest.fixture
def directory():
    return CrawlerDirectory()


@pytest.mark.parametrize(("agent", "name", "category"), BOTS)
def test_a_bot_is_named(directory, agent, name, category):
    bot = directory.classify(agent)
    assert (bot.name, bot.category) == (name or bot.name, category or bot.category)


@pytest.mark.parametrize("agent", PEOPLE)
def test_a_person_is_no_bot(directory, agent):
    assert directory.classify(agent) is None


def test_no_pattern_of_any_table_matches_a_person(directory):
    for bot in (entry.bot for table in directory.tables() for entry in table):
        matches = re.compile(bot.pattern, re.IGNORECASE).search
        assert not any(map(matches, PEOPLE)), bot.name


def test_a_major_pattern_matches_its_own_crawler_and_no_other(directory):
    assert {bot.category for bot in directory.major} == set(CATEGORIES) - {"unknown"}
    for bot in directory.major:
        matches = re.compile(bot.pattern, re.IGNORECASE).search
        assert [other for other in directory.major if matches(f"{other.name}/1.0")] == [bot]


def test_each_lesser_ai_name_gets_its_category_whatever_the_package_says(directory):
    for category, names in LESSER_AI.items():
        for name in names:
            bot = directory.classify(f"Mozilla/5.0 (compatible; {name}/1.0)")
            assert (bot.category, bool(bot.pattern)) == (category, True), name


def test_a_name_leads_back_to_the_same_bot_and_its_pattern_matches(directory):
    bots = {agent: bot for agent in EXAMPLES if (bot := directory.classify(agent))}
    assert len(bots) > 0.98 * len(set(EXAMPLES))
    for agent, bot in bots.items():
        assert directory.find(bot.name.upper()) == (bot if bot.pattern else None)
        assert re.search(bot.pattern, agent, re.IGNORECASE)


def test_nginx_reads_each_shape_of_pattern_as_python_does(tmp_path, directory):
    agents = [GOOGLE, "curl/8.5.0", f"{CHROME} GTmetrix", "Viber/21.0", "Fluid/2.1", HEADLESS]
    with Nginx(tmp_path) as nginx:
        nginx.apply(*(rule("crawler", directory.classify(a).name, cause="manual") for a in agents))
        assert {nginx.get(agent=agent).status for agent in agents} == {403}
        assert {nginx.get(agent=agent).status for agent in PEOPLE} == {200}


def test_a_guess_cannot_borrow_a_listed_name(directory):
    bot = directory.classify("Mozilla/5.0 (compatible; like Googlebot/2.1)")
    assert (bot.name, bot.pattern, bot.verifiable) == ("Googlebot (unlisted)", "", False)
    assert directory.find(bot.name) is None


def test_the_operators_entries_come_first():
    own = CustomCrawler(name="Partner", contains="bot.html)", category="monitor")
    directory = CrawlerDirectory([own])
    assert directory.classify(GOOGLE) is directory.find("partner")
    assert re.search(directory.find("Partner").pattern, GOOGLE)


@pytest.mark.parametrize("text", ["Café Bot", "CAFÉ", "İzmir", "蜘蛛 (v2)", 'a"b$c;{d}\\'])
def test_real_nginx_and_python_agree_on_an_entry_with_any_text(tmp_path, text):
    custom = [{"name": "Café Bot", "contains": text}]
    directory = CrawlerDirectory([CustomCrawler(**custom[0])])
    agents = [f"{FIREFOX} {each}/1" for each in (text, text.lower(), text.upper(), "Cafe Bot")]
    named = [directory.classify(agent) is directory.find("Café Bot") for agent in agents]
    assert (named[0], named[-1]) == (True, False)
    with Nginx(tmp_path) as nginx:
        nginx.apply(rule("crawler", "Café Bot"), crawlers={"custom": custom})
        assert [nginx.get(agent=agent).status == 403 for agent in agents] == named


def test_the_cache_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(module, "CACHE_BYTES", 100_000)
    directory = CrawlerDirectory()
    directory.classify("warm/1.0")
    tracemalloc.start()
    for number in range(500):
        directory.classify(f"{FIREFOX} {number:04000}")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000


def test_the_command_gives_one_json_line_for_each_line_of_input():
    result = CliRunner().invoke(main, ["classify", "--json"], input=b"\xef\xbb\xbfGPTBot\r\n\n\xff")
    assert [json.loads(text) for text in result.stdout.splitlines()] == [
        {"user_agent": "GPTBot", "bot": "GPTBot", "category": "ai-training"},
        {"user_agent": "", "bot": None, "category": None},
        {"user_agent": "\udcff", "bot": None, "category": None},
    ]


def test_no_two_entries_are_found_by_one_text(directory):
    """nginx tells them apart by it."""
    texts = [entry.text for table in directory.tables() for entry in table]
    assert len(texts) == len(set(texts))
