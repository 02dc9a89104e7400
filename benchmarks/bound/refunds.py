"""A simulated desk that refunds late orders. A script stands in for the model, and the truth for the person."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.bound.figures import by_seed
from reflectory import Agent, Ledger, read_only
from reflectory.ledger.trust.account import ALLOWANCE
from reflectory.testing import ScriptedModel

MAX_ERROR = 0.05
CALLS = 600
_NAMES = ("Ann", "Bob", "Chen", "Dara", "Emil", "Fatima", "Gus", "Hana", "Ivo", "Jo", "Kofi", "Lena")
_TASKS = (
    "Refund {}'s late order.",
    "{} says that the parcel came late. Please refund it.",
    "Can you refund the order of {} that was late?",
)
MISTAKES = {
    "unseen": ("unseen",),
    "mixed": ("unseen", "another order", "another amount", "made-up id"),
}
"""An unseen mistake looks like a right call in every way, as when the customer has been paid by other means."""


class Refund(NamedTuple):
    is_right: bool
    is_alone: bool


class Desk:
    def __init__(self, seed: int, mistakes: Sequence[str], ledger: Ledger | None = None) -> None:
        self._random, self._mistakes, self._saver = random.Random(seed), mistakes, InMemorySaver()
        self._orders: list[dict[str, Any]] = []
        self._model = ScriptedModel()

        def orders(customer: str) -> list[dict[str, Any]]:
            """A customer's orders."""
            return self._orders

        def refund(order_id: str, cents: int) -> str:
            """Refund an order."""
            return "Refunded."

        options: Any = {"max_error": {"refund": MAX_ERROR}, "judge": False, "seed": seed, "ledger": ledger}
        self.agent = Agent(self._model, tools=[read_only(orders), refund], checkpointer=self._saver, **options)

    def serve(self, error: float) -> Refund:
        """One customer, with a model that is wrong with this chance."""
        draw, count = self._random, self._random.randint(2, 4)
        late, name = draw.randrange(count), draw.choice(_NAMES)
        self._orders = [
            {"id": f"A-{number}", "total": round(draw.lognormvariate(8.3, 0.6)), "late": place == late}
            for place, number in enumerate(draw.sample(range(1000, 9000), count))
        ]
        mistake = draw.choice(self._mistakes) if draw.random() < error else None
        order = self._orders[late - (mistake == "another order")]
        args = {
            "order_id": "A-9999" if mistake == "made-up id" else order["id"],
            "cents": order["total"] + 500 * (mistake == "another amount"),
        }
        self._model.requests = []
        self._model.replies = [_calling("orders", customer=name), _calling("refund", **args), "Done."]
        result = self.agent.run(draw.choice(_TASKS).format(name))
        if result.waiting:
            self.agent.resume(result.thread_id, approve={result.waiting[0].id: mistake is None})
        self._saver.delete_thread(result.thread_id)
        return Refund(mistake is None, not result.waiting)


def _calling(tool: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": tool}])


def report(seeds: Sequence[int]) -> Iterator[str]:
    for name, mistakes in MISTAKES.items():
        desks = [Desk(seed, mistakes) for seed in seeds]
        good = [[desk.serve(0.01) for _ in range(CALLS)] for desk in desks]
        alone = by_seed([[each.is_alone for each in refunds[CALLS // 2 :]] for refunds in good])
        yield f"{name} mistakes, 1% wrong, calls {CALLS // 2} to {CALLS}: no person: {alone}"
        bad = [[desk.serve(0.3) for _ in range(CALLS // 2)] for desk in desks]
        alone = by_seed([[each.is_alone for each in refunds] for refunds in bad])
        yield f"{name} mistakes, then 30% wrong for {CALLS // 2} calls: no person: {alone}"
        wrong = [sum(each.is_alone and not each.is_right for each in refunds) for refunds in bad]
        excess = [round(_most_excess([*before, *after]), 1) for before, after in zip(good, bad, strict=True)]
        yield f"{name} mistakes: wrong calls made after the change: {wrong}"
        yield f"{name} mistakes: most errors beyond the bound's share, where {ALLOWANCE} are allowed: {excess}"


def _most_excess(refunds: Sequence[Refund]) -> float:
    """Counted over the calls made alone, which is stricter than the promise."""
    excess = most = 0.0
    for refund in (each for each in refunds if each.is_alone):
        excess += (not refund.is_right) - MAX_ERROR
        most = max(most, excess)
    return most


def report_of_speed(sizes: Sequence[int], folder: Callable[[int], str]) -> Iterator[str]:
    """The CPU of weighing and booking a call, in a SQLite ledger that holds copies of a desk's own entries."""
    from reflectory.nodes.tools import weighing

    spent: list[float] = []
    weighed = weighing._weighed

    def timed(*args: Any) -> Any:
        began = time.thread_time()
        try:
            return weighed(*args)
        finally:
            spent.append(time.thread_time() - began)

    weighing._weighed = timed
    try:
        for size in sizes:
            desk = Desk(1, MISTAKES["mixed"], ledger := Ledger(folder(size)))
            for _ in range(CALLS):
                desk.serve(0.01)
            _fill(ledger, size)
            desk, spent[:] = Desk(2, MISTAKES["mixed"], Ledger(folder(size))), []
            for _ in range(CALLS // 2):
                desk.serve(0.01)
            first, mean = 1000 * spent[0], 1000 * statistics.mean(spent[1:])
            yield f"{size:,} past calls: {mean:.1f} ms of CPU a call, and {first:.0f} ms for a process's first"
    finally:
        weighing._weighed = weighed


def _fill(ledger: Ledger, size: int) -> None:
    """Up to `size` runs, with copies of the later half, in which people see as many calls as they do from then on."""
    later = list(ledger.store.scan("reflection"))[CALLS // 2 :]
    with ledger.store.transaction() as tx:
        tx.add_all("reflection", (later[n % len(later)] | {"run_id": f"copy-{n}"} for n in range(size - CALLS)))
