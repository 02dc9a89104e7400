from ledger_samples import recalled, record

from reflectory.ledger import Ledger

TASK = "parcel arrived damaged yesterday"


def taught(*examples):
    ledger = Ledger()
    for task, answer in examples:
        record(ledger, task, answer, proved=True)
    return ledger


def test_examples_that_agree_outrank_a_lone_one_that_is_as_near():
    ledger = taught(("parcel torn", "claim"), ("damaged lid", "claim"), ("arrived late", "tracking"))
    assert recalled(ledger, TASK)[0] == "claim"


def test_no_number_of_near_examples_outranks_the_very_same_task():
    ledger = taught((TASK, "exception"), *((f"{TASK} {'x' * n}", "damaged") for n in range(1, 7)))
    assert recalled(ledger, TASK)[0] == "exception"


def test_a_label_that_the_task_names_breaks_a_tie():
    ledger = taught(("parcel torn", "damaged_goods"), ("parcel late", "tracking"))
    assert recalled(ledger, TASK) == ["damaged_goods", "tracking"]


def test_a_label_alone_does_not_make_an_example_related():
    assert recalled(taught(("bake some bread", "damaged")), TASK) == []
