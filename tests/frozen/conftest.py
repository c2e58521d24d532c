"""Runs a test once for each release that has a snapshot."""

import pytest
from frozen.facts import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param
