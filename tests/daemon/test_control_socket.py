from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from botguard.cli.main import main
from botguard.daemon.control_socket import Answer, ask, listening
from botguard.model.events import Command


def give(folder, *arguments):
    config = folder / "botguard.toml"
    config.write_text(f'state_dir = "{folder}"')
    return CliRunner().invoke(main, [*arguments, "--config", config], catch_exceptions=False)


@pytest.mark.parametrize("verb", ["throttle", "block", "challenge", "allow", "release"])
def test_the_daemon_gets_what_was_typed(tmp_path, verb):
    got = []

    def receive(command, respond):
        got.append((command.verb, command.target, command.site, command.path, command.force))
        respond(Answer(True, "Done."))

    with listening(tmp_path, receive):
        result = give(tmp_path, verb, "AS64500", "--site=shop.example", "--path=/?s", "--force")
    assert (result.exit_code, result.stderr) == (0, "Done.\n")
    assert got == [(verb, "AS64500", "shop.example", "/?s", True)]


def test_a_daemon_refuses_a_command_with_a_field_that_it_does_not_know(tmp_path):
    @dataclass(frozen=True)
    class Newer(Command):
        country: str = ""

    got = []
    with listening(tmp_path, lambda command, respond: got.append(command)):
        answer = ask(tmp_path, Newer("1", "block", "203.0.113.7"))
    assert (answer, got) == (Answer(False, "The daemon did not understand. Restart it."), [])
