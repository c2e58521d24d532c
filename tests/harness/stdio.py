"""A client on a server's standard input and output."""

import threading
from collections import defaultdict

from harness import schemas
from harness.client import Client, Received, requests_in
from harness.processes import PATIENCE, Process


class StdioClient(Client):
    def __init__(self, server, revision):
        super().__init__(server, revision)
        self._sent = defaultdict(list)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        try:
            for line in self.server.child.stdout:
                assert line.endswith(b"\n"), f"an unfinished line: {line!r}"
                value = schemas.parse(line)
                ids = [repr(item.get("id")) for item in (value if isinstance(value, list) else [value])]
                requests = [request for id in ids for request in self._sent[id]]
                self.inbox.put(Received(self.accept(line, requests), line))
        except Exception as error:
            self.inbox.put(error)

    def expect_answer_to(self, data):
        for request in requests_in(data):
            self._sent[repr(request.get("id"))].append(request)

    def send_raw(self, data, end=b"\n"):
        self.expect_answer_to(data)
        self.write(data + end)

    def write(self, data):
        self.server.child.stdin.write(data)
        self.server.child.stdin.flush()

    def end_input(self):
        self.server.child.stdin.close()

    def remaining(self):
        """Ends the input, and gives what is unread once the server has exited with 0."""
        self.end_input()
        assert self.server.wait() == 0
        self._reader.join(PATIENCE)
        return self.unread()

    def finish(self, quiet=True):
        assert self.remaining() == []
        if quiet:
            assert self.server.stderr == ""

    def close(self):
        # A process's peak of memory is lost with it.
        if isinstance(self.server, Process):
            self.server.memory.end()
        self.server.child.kill()
        self._reader.join(PATIENCE)
