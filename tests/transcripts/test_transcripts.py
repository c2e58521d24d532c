from pathlib import Path

import pytest
from harness.http import HttpClient
from harness.transcripts import Player, read

CASES = [
    pytest.param(transcript, transport, revision, id=f"{transcript.name}-{transport}-{revision}")
    for path in sorted(Path(__file__).parent.glob("*.txt"))
    for transcript in read(path)
    for transport, revision in transcript.settings()
]


@pytest.mark.parametrize(("transcript", "transport", "revision"), CASES)
def test_transcript(transcript, transport, revision, stdio, serve, shared_server, own):
    if transport == "stdio":
        client = stdio(revision, transcript.config)
    else:
        alone = transcript.config or transcript.uses("started", "cancelled", "stderr", "listen")
        client = own(HttpClient(serve(transcript.config) if alone else shared_server, revision))
    if transcript.handshake:
        client.open()
    Player(client, transport).play(transcript)
