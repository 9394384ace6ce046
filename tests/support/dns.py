"""A DNS server on loopback."""

import threading
from collections import defaultdict
from socketserver import BaseRequestHandler, UDPServer

import dns.message
import dns.name
import dns.rcode
import dns.reversename
import dns.rrset

SILENCE = "silence"


class FakeDns:
    """A context manager. `address` is a value for verify.dns_servers.

    `failures` maps a record type, such as "PTR", to the rcode that it gets, or to SILENCE.
    """

    def __init__(self):
        self.questions = []
        self.failures = {}
        self._records = defaultdict(lambda: defaultdict(list))
        self._server = UDPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.address = f"127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def add_reverse(self, address, name):
        self._records[dns.reversename.from_address(address)]["PTR"].append(f"{name}.")

    def add_forward(self, name, address):
        self._records[dns.name.from_text(name)]["AAAA" if ":" in address else "A"].append(address)

    def add_host(self, address, name):
        self.add_reverse(address, name)
        self.add_forward(name, address)

    def answer(self, query):
        name, kind = query.question[0].name, query.question[0].rdtype.name
        self.questions.append((kind, name.to_text()))
        if self.failures.get(kind) == SILENCE:
            return None
        response = dns.message.make_response(query, recursion_available=True)
        if kind in self.failures:
            response.set_rcode(dns.rcode.from_text(self.failures[kind]))
        elif name not in self._records:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif values := self._records[name][kind]:
            response.answer.append(dns.rrset.from_text_list(name, 60, "IN", kind, values))
        return response


class _Handler(BaseRequestHandler):
    def handle(self):
        packet, line = self.request
        if response := self.server.stand_in.answer(dns.message.from_wire(packet)):
            line.sendto(response.to_wire(), self.client_address)
