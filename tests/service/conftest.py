import pytest
from support.servers import serving


@pytest.fixture(scope="session")
def server():
    """With no tokens, and the default limits."""
    with serving() as running:
        yield running
        assert running.log == ""


@pytest.fixture
def http(server):
    return server.http
