import pytest
from ledger_samples import STORES, new_location

from reflectory.ledger import Ledger


@pytest.fixture(params=STORES)
def location(request, tmp_path):
    with new_location(request.param, tmp_path) as place:
        yield place


@pytest.fixture
def ledger(location):
    """An empty ledger on each store in turn."""
    with Ledger(location) as opened:
        yield opened
