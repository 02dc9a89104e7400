"""The endings of providers whose clients are not installed here, as those clients put them in a message."""

import enum

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from reflectory import Limits
from reflectory.testing import ScriptedModel

FinishReason = enum.IntEnum("FinishReason", "STOP MAX_TOKENS")
GOOD = [
    *({"finish_reason": ending} for ending in ("stop_sequence", "COMPLETE", "STOP_SEQUENCE", "TOOL_CALL", None, "")),
    *({"finish_reason": ending} for ending in (1, FinishReason.STOP, "stopstop", "not_finishednot_finishedeos_token")),
    {"finish_reason": "FINISH_REASON_UNSPECIFIEDSTOP"},
    {"finish_reason": "stop", "stop_reason": 128009},
    {"finish_reason": "stop", "stop_reason": "\nObservation:"},
    {"finish_reason": "stop", "native_finish_reason": "eot"},
    {"finish_reason": "eos", "normalized_finish_reason": "other"},
    {"completionReason": "FINISH"},
    {"completionReason": "STOP_CRITERIA_MET"},
    {"finishReason": {"reason": "endoftext"}},
    {"model_provider": "openai", "status": 200},
]
BAD = [
    *({"finish_reason": ending} for ending in ("model_length", "ERROR_TOXIC", "abort", "time_limit", "not_finished")),
    *({"finish_reason": ending} for ending in (2, 9, FinishReason.MAX_TOKENS, "lengthlength", "stoplength", "unstop")),
    {"finish_reason": "fin", "normalized_finish_reason": "stop"},
    {"finish_reason": "stop", "native_finish_reason": "RECITATION"},
    {"finish_reason": "STOP", "status": "cancelled"},
    {"finish_reason": "stop", "finish_state": "suspended"},
    {"normalized_finish_reason": "other"},
    {"stop_reason": "compaction"},
    {"completionReason": "CONTENT_FILTERED"},
    {"stop_reason": "end_turn", "amazon-bedrock-guardrailAction": "INTERVENED"},
    {"done": False},
]


@pytest.mark.parametrize("about", GOOD + BAD, ids=str)
def test_only_an_ordinary_ending_passes(about, through):
    model = ScriptedModel([AIMessage("It is 4.", response_metadata=about)])
    assert through("run", model, limits=Limits(attempts=1)).ok is (about in GOOD)


@pytest.mark.parametrize("way", ["run", "stream", "executor"])
def test_a_model_that_reports_no_ending_works(way, through):
    assert through(way, GenericFakeChatModel(messages=iter(["It is 4."]))).verified


def test_an_ending_that_is_declared_good_passes_when_a_stream_repeats_it(through):
    model = ScriptedModel([AIMessage("It is 4.", response_metadata={"finish_reason": "FinFin"})])
    assert through("run", model, good_endings=["Fin"]).verified
