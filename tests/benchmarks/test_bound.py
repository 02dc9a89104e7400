import numpy as np
import pytest
from bound_samples import messages

from benchmarks.bound import arithmetic, simulation, stream
from benchmarks.bound import messages as banking
from reflectory.ledger.confidence.classifier import Spelling


@pytest.mark.parametrize("arm", [stream.reflectory, stream.regression])
def test_an_arm_starts_with_a_person_and_ends_mostly_alone(arm, monkeypatch):
    monkeypatch.setattr(banking, "_vector", Spelling().embed_query)
    turns = list(arm([banking.Message(**each) for each in messages(130)], 0))
    assert all(turn.reviewed for turn in turns[:50])
    assert sum(not turn.reviewed for turn in turns[-30:]) > 20
    assert not any(turn.wrong for turn in turns if turn.ok)


def test_held_back_intents_appear_only_after_the_turn_and_with_their_usual_share():
    every = [banking.Message(str(number), str(number % 75)) for number in range(5000)]
    order = [each.expected for each in stream.shuffled(every, 1, drifting=True)]
    old, later = set(order[: stream.APPEAR_AT]), order[stream.APPEAR_AT :]
    assert len(old) == 60
    assert np.mean([each not in old for each in later]) == pytest.approx(0.2, abs=0.01)


def test_a_simulation_answers_where_it_can_and_not_where_it_cannot():
    assert len(simulation.simulate(lambda signal: np.full_like(signal, 0.3), 0, 150)) == 0
    assert len(simulation.simulate(lambda signal: np.full_like(signal, 0.0), 0, 150)) == 150 - 82


def test_the_last_answer_of_a_solution_counts():
    assert arithmetic.number_in("Answer: 3, no.\nAnswer: $1,200.5") == 1200.5
    assert arithmetic.number_in("It is 4") is None
