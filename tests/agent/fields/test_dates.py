from datetime import date

import pytest
from pydantic import create_model

from reflectory import Agent
from reflectory.testing import ScriptedModel


@pytest.mark.parametrize(("kind", "is_told"), [(date, True), (list[date] | date, True), (str, False)])
def test_the_model_is_told_how_to_write_a_date(kind, is_told):
    model = ScriptedModel([{"day": "2026-04-22"}])
    assert Agent(model, output=create_model("Receipt", day=(kind, ...))).run("Read 22/04/2026").ok
    assert ("YYYY-MM-DD" in model.prompts[0]) == is_told
