"""How many workers nginx has while the rules keep changing beside open websockets.

Run `python -m benchmarks.workers [--minutes 30] [--every 60]`. A new websocket opens every few
seconds and stays, and one that is cut connects again. It fails if the workers pass their bound.
"""

import argparse
import select
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.support.nginx import Nginx, rule

WORKERS, MOST_WORKERS = 2, 12
OPENED_BETWEEN_CHANGES = 8
UPGRADE = b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"


def hold_websockets(listener: socket.socket) -> None:
    held: list[socket.socket] = []
    while True:
        for closed in select.select(held, [], [], 0)[0]:
            held.remove(closed)
            closed.close()
        held.append(connection := listener.accept()[0])
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 101 Switching Protocols\r\n" + UPGRADE)


def open_websocket(nginx: Nginx) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", nginx.port))
    connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n" + UPGRADE)
    assert b" 101 " in connection.recv(4096)
    return connection


def main(minutes: float, every: float) -> bool:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=hold_websockets, args=[listener], daemon=True).start()
    proxy = f"""proxy_pass http://127.0.0.1:{listener.getsockname()[1]};
        proxy_http_version 1.1; proxy_read_timeout 1d;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;"""
    changes = round(minutes * 60 / every)
    websockets: list[socket.socket] = []
    most_workers = most_bytes = cutting = 0
    with tempfile.TemporaryDirectory() as folder:
        nginx = Nginx(Path(folder), main=f"worker_processes {WORKERS};", location=proxy)
        # Each worker then gets its share of the connections, as on a busy host.
        text = nginx.config.read_text()
        nginx.config.write_text(text.replace(f":{nginx.port};", f":{nginx.port} reuseport;"))
        with nginx:
            for change in range(changes):
                nginx.apply(rule("client", f"198.18.{change // 250}.{change % 250}"))
                for _ in range(OPENED_BETWEEN_CHANGES):
                    time.sleep(every / OPENED_BETWEEN_CHANGES)
                    websockets.append(open_websocket(nginx))
                cut = select.select(websockets, [], [], 0)[0]
                cutting += bool(cut)
                for each in cut:
                    each.close()
                    websockets[websockets.index(each)] = open_websocket(nginx)
                workers = psutil.Process(nginx.process.pid).children()
                most_workers = max(most_workers, len(workers))
                most_bytes = max(most_bytes, sum(each.memory_full_info().pss for each in workers))
    print(f"{changes} changes in {minutes:g} minutes, beside up to {len(websockets)} websockets")
    print(f"At most {most_workers} workers, with {most_bytes / 2**20:.0f} MiB")
    print(f"{cutting} of the changes cut a connection")
    return most_workers <= MOST_WORKERS and cutting <= changes / 3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--every", type=float, default=60, help="seconds between changes")
    sys.exit(0 if main(**vars(parser.parse_args())) else "A target was missed.")
