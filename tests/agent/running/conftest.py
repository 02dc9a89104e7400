import asyncio

import pytest

from reflectory import Agent


@pytest.fixture(params=["sync", "async"])
def batch(request):
    if request.param == "sync":
        return Agent.batch
    return lambda agent, *args, **options: asyncio.run(agent.abatch(*args, **options))
