import logging
import re

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from botguard.alerts import journal
from botguard.model.effects import Alert

MARKUP = (
    *("<!channel>", "<@U123>", "<https://evil.example|bank>", "&lt;", "&", "*bold*", "`", ":fire:"),
    *("https://evil.example/", "&priority=2&html=1", "<b>", "\x1b[2J", "\u202e", "\udcff", "\r"),
    *("\n<2>forged", "\n2026-01-01T00:00:00Z critical: forged", "%s", "&" * 999, "é" * 5000),
)
hostile = st.lists(st.sampled_from(MARKUP) | st.text(), max_size=5).map("".join)
quickly = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


def quoting(text):
    return Alert(0, "warning", "rule", f"Throttled {text}", f"Its agent is {text}")


def shown(text):
    return text.replace("\n", "").isprintable() and "://" not in text


@quickly
@given(hostile)
@example("".join(MARKUP))
def test_slack_finds_no_mention_link_or_markup(connect, text):
    slack, channel = connect("slack")
    assert channel.send(quoting(text)) is None
    (payload,) = slack.messages
    assert {payload[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media")} == {False}
    assert {block["text"]["type"] for block in payload["blocks"]} == {"plain_text"}
    for part in (payload["text"], *(block["text"]["text"] for block in payload["blocks"])):
        assert shown(part)
        assert not re.search("[<>]|&(?!amp;|lt;|gt;)", part)


@quickly
@given(hostile)
@example("".join(MARKUP))
def test_pushover_finds_no_link_and_no_extra_field(connect, text):
    pushover, channel = connect("pushover")
    assert channel.send(quoting(text)) is None
    (fields,) = pushover.messages
    assert fields.keys() == {"token", "user", "title", "message", "timestamp", "priority"}
    assert fields["priority"] == "0"
    assert shown(fields["title"] + fields["message"])


@given(hostile)
@example("".join(MARKUP))
def test_the_journal_gets_one_entry_and_no_control_code(text):
    entry = logging.makeLogRecord({"msg": "%s", "args": (text,), "levelname": "INFO"})
    assert journal._ForSystemd().format(entry).isprintable()
    first, *rest = journal._ForPeople().format(entry).split("\n")
    assert first.isprintable()
    assert all(line.isprintable() and line.startswith("    ") for line in rest)
