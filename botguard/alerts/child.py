"""Sending from a short-lived process.

TLS and slack_sdk would hold 7 MiB of the daemon's memory for good, to be used a few times a day.
A process can also be ended on time, which a thread stuck in a name look-up cannot.
"""

import pickle
import subprocess
import sys

from botguard.alerts.delivery import TIMEOUT_SECONDS, Channel, Failure, Message

_DEADLINE_SECONDS = 6 * TIMEOUT_SECONDS  # a starved host is slow to start Python


def send_from_child(channel: Channel, message: Message) -> Failure | None:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((channel, message)),  # a secret on a command line would show in ps
            capture_output=True,
            timeout=_DEADLINE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Failure(f"no answer in {_DEADLINE_SECONDS} s", retry_after=5)
    except OSError as error:
        return Failure(f"cannot start the sender: {error.strerror}", retry_after=5)
    if child.returncode:
        return Failure(f"the sender ended with status {child.returncode}", retry_after=5)
    failure: Failure | None = pickle.loads(child.stdout)
    return failure


if __name__ == "__main__":
    channel, message = pickle.load(sys.stdin.buffer)
    pickle.dump(channel.send(message), sys.stdout.buffer)
