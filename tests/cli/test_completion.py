import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from botguard.cli.main import main


def test_bash_completes_an_option():
    script = """
        eval "$(botguard completion bash)"
        COMP_WORDS=(botguard status --wa) COMP_CWORD=2
        _botguard_completion botguard
        echo "${COMPREPLY[@]}"
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert output == b"--watch\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_each_shell_gets_its_own_script(shell):
    script = CliRunner().invoke(main, ["completion", shell]).stdout
    assert f"_BOTGUARD_COMPLETE={shell}_complete" in script
