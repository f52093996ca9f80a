"""A DNS server on loopback, which answers for headless Services as a cluster's does."""

import socket
import socketserver
import struct
import threading
from collections import defaultdict

_A = 1


class Names(socketserver.UDPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Question)
        self.addresses = defaultdict(list)
        """By name. A pod is in it while it is ready."""
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Question(socketserver.BaseRequestHandler):
    def handle(self):
        packet, reply_to = self.request
        labels, at = [], 12
        while length := packet[at]:
            labels.append(packet[at + 1 : at + 1 + length].decode().lower())
            at += length + 1
        known = self.server.addresses.get(".".join(labels))
        wants_ipv4 = int.from_bytes(packet[at + 1 : at + 3]) == _A
        found = list(known or []) if wants_ipv4 else []
        flags = 0x8180 if known else 0x8183  # An answer, or "no such name".
        header = packet[:2] + struct.pack("!5H", flags, 1, len(found), 0, 0)
        # Each points back at the question's name, and is not to be cached.
        records = [struct.pack("!3HIH", 0xC00C, _A, 1, 0, 4) + socket.inet_aton(a) for a in found]
        reply_to.sendto(header + packet[12 : at + 5] + b"".join(records), self.client_address)
