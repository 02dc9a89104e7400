"""What a check is given, and what its return value means."""

import functools

from reflectory import checks


def test_a_check_is_given_the_steps_as_a_list_if_it_asks_for_them():
    def made_one_call(output, steps):
        return steps == ["lookup"]

    assert checks.check(made_one_call)("text", steps=("lookup",))
    assert not checks.check(made_one_call)("text")


def test_a_steps_parameter_with_a_value_of_its_own_keeps_it():
    def counted(output, task, steps=3):
        return task, steps

    assert checks.check(counted)("text", task="t", steps=["lookup"]) == ("t", 3)
    assert checks.check(functools.partial(counted, steps=5))("text", steps=["lookup"]) == ("", 5)
