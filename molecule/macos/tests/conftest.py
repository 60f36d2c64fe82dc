import threading

import pytest

from tests.support import provider
from tests.support.world import PROVIDER_LOG


@pytest.fixture(scope="session")
def model_provider():
    with provider.Provider(9100, PROVIDER_LOG) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()
