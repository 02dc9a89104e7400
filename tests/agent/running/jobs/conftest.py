import pytest

from reflectory import Ledger


@pytest.fixture
def ledger():
    """In memory, since waiting for the disk would take most of these tests' time."""
    return Ledger()
