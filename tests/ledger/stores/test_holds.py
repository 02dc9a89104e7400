"""A name is held by one worker at a time, across processes, and is free again when its holder is gone."""

import os

import holders
import pytest
from ledger_samples import DURABLE, new_location
from other_processes import FORKS, SECONDS, Process
from postgres_server import control_of_server

from reflectory import Ledger
from reflectory.ledger.stores.holds import Hold, Holds

processes = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")]


@pytest.fixture(params=[pytest.param(store, marks=processes) for store in DURABLE])
def location(request, tmp_path):
    with new_location(request.param, tmp_path) as location:
        yield location


@pytest.fixture
def holds(location):
    store = Ledger(location).store
    yield store.holds
    store.close()


on_postgres = pytest.mark.parametrize("location", [pytest.param("postgres", marks=processes)], indirect=True)


def free_elsewhere(location, *names):
    with Process(holders.free, location, names) as other:
        return other.result()


def test_a_name_has_one_holder_in_a_process_until_its_block_ends():
    holds = Holds()
    with Hold(holds, "a") as second:
        with Hold(holds, "a") as first:
            assert first.take() and first.take() and not second.take()
        assert not first.take() and second.take()


def test_another_process_can_take_only_the_names_that_are_not_held(location, holds):
    with Hold(holds, "a") as kept:
        with Hold(holds, "b") as given_back:
            assert kept.take() and given_back.take()
            assert free_elsewhere(location, "a", "b", "c") == ["c"]
        assert free_elsewhere(location, "a", "b") == ["b"]
    assert free_elsewhere(location, "a") == ["a"]


def test_the_name_of_a_killed_holder_comes_free(location, holds):
    has_it = FORKS.Event()
    with Process(holders.hold_for_good, location, "a", has_it) as holder, Hold(holds, "a") as ours:
        assert has_it.wait(SECONDS) and not ours.take()
        holder.kill()
        assert holders.taken_in_the_end(ours)


def test_a_forked_child_neither_has_its_parents_names_nor_frees_them(location, holds):
    has_it = FORKS.Event()
    with Process(holders.hold_for_good, location, "a", has_it, "after a fork"):
        assert has_it.wait(SECONDS)
        assert free_elsewhere(location, "a", "the child's") == ["the child's"]


@on_postgres
def test_a_name_that_is_taken_after_a_restart_is_held_against_other_processes(location, holds):
    control = control_of_server()
    with Hold(holds, "a") as before:
        assert before.take()
    control("restart")
    with Hold(holds, "a") as after:
        assert after.take() and free_elsewhere(location, "a") == []


@on_postgres
def test_the_names_that_a_restart_freed_are_held_again_with_the_next_one(location, holds):
    control = control_of_server()
    with Hold(holds, "a") as before, Hold(holds, "a") as rival, Hold(holds, "b") as after:
        assert before.take()
        control("crash")
        assert not rival.take() and after.take()
        assert free_elsewhere(location, "a", "b") == []
    assert free_elsewhere(location, "a", "b") == ["a", "b"]
