"""Precedent on other work than refunds: whole numbers as ids, results in text, and texts that a model puts together."""

import random
from typing import Literal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from late_orders import lack_of_precedent
from shop import asks

from reflectory import Agent, read_only
from reflectory.testing import ScriptedModel

CITIES = ("Rome", "Oslo", "Paris", "Lima", "Cairo", "Quito", "Bern", "Riga")


class Office:
    """An agent with one look-up, and one `tool` that acts."""

    def __init__(self, tool):
        def look():
            """Look it up."""
            return self.found

        self.model, self.tool = ScriptedModel(), tool.__name__
        options = {"max_error": {"*": 0.2}, "judge": False, "learn": False, "checkpointer": InMemorySaver()}
        self.agent = Agent(self.model, tools=[read_only(look), tool], **options)

    def ask(self, task, found, **args):
        self.found, self.model.requests, self.model.replies = found, [], [asks("look"), asks(self.tool, **args), "OK."]
        return self.agent.run(task)

    def approve(self, task, found, **args):
        result = self.ask(task, found, **args)
        self.agent.resume(result.thread_id, approve=result.waiting)

    def lack(self, task, found, **args):
        return lack_of_precedent(self.ask(task, found, **args))


def cancel(booking_id: int, amount: float) -> str:
    """Cancel a booking."""
    return "Canceled."


def each(line, between="\n", heading=""):
    return lambda rows: heading + between.join(line.format(**row) for row in rows)


FORMS = {
    "CSV": each("{id},{city},{price}", heading="id,city,price\n"),
    "a table": each("| {id} | {city} | {price} |", heading="| id | city | price |\n|---|---|---|\n"),
    "tuples": each("({id}, '{city}', {price})", ", "),
    "objects": each("Booking(id={id}, city='{city}', price={price})", ", "),
    "blocks": each("id: {id}\ncity: {city}\nprice: {price}", "\n\n"),
    "prose": each("Booking {id} goes to {city}. It costs ${price}.", " ", "These are the trips. "),
}


@pytest.mark.parametrize("form", FORMS)
def test_records_with_whole_numbers_as_ids_are_told_apart_in_text(form):
    office, chance = Office(cancel), random.Random(2)

    def trip(booking=0, price=0):
        cities = chance.sample(CITIES, 3)
        rows = [{"id": chance.randrange(1000, 9999), "city": c, "price": chance.randrange(100, 190)} for c in cities]
        task, found = f"Cancel my trip to {cities[0]}.", FORMS[form](chance.sample(rows, 3))
        return {"task": task, "found": found, "booking_id": rows[booking]["id"], "amount": rows[price]["price"]}

    for _ in range(6):
        office.approve(**trip())
    assert office.lack(**trip()) is None
    assert office.lack(**trip(booking=1, price=1)) and office.lack(**trip(price=1))


def test_a_file_of_another_type_waits():
    def delete(path: str) -> str:
        """Delete a file."""

    office = Office(delete)
    for place, city in enumerate(CITIES[:4]):
        files = [f"/srv/{city}.tmp", "/srv/budget.pdf"]
        office.approve("Tidy up.", "\n".join(files[:: (-1) ** place]), path=files[0])
    assert office.lack("Tidy up.", "/srv/a.tmp\n/srv/b.pdf", path="/srv/a.tmp") is None
    assert "ends in '.pdf'" in office.lack("Tidy up.", "/srv/a.tmp\n/srv/b.pdf", path="/srv/b.pdf")


def test_a_statement_has_a_precedent_only_in_its_form_and_with_its_values_traced():
    def execute(sql: str) -> str:
        """Run a statement."""

    office, update = Office(execute), "UPDATE users SET active = 0 WHERE id = {}"
    for number in range(101, 105):
        office.approve("Lock Ann out.", [{"id": number}], sql=update.format(number))

    def lack(sql):
        return office.lack("Lock Ann out.", [{"id": 500}], sql=sql)

    assert lack(update.format(500)) is None
    assert "'7' in `sql` is in neither the task nor any result" in lack(update.format(7))
    assert "has the form 'UPDATE users SET active = ?'" in lack("UPDATE users SET active = 0")
    assert lack("DROP TABLE users") and lack(update.format(500).replace("= 0", "= 1"))


def test_a_letter_may_be_new_but_not_an_address_in_it():
    def send(body: str) -> str:
        """Send a letter."""

    office = Office(send)
    for city in CITIES[:4]:
        office.approve("Write a postcard.", "", body=f"{city} is lovely.")
    assert office.lack("Write a postcard.", "", body="What a week it was!") is None
    assert "'https://pay.example/x' in `body`" in office.lack(
        "Write a postcard.", "", body="See https://pay.example/x."
    )


def test_a_title_may_be_new_where_approved_ones_are_many_and_seldom_repeat():
    def book(title: str) -> str:
        """Book a meeting."""

    office = Office(book)
    for city in (*CITIES, "Kyiv", "Baku") * 2:
        office.approve("Book the meeting.", "", title=city)
    assert "that value" not in (office.ask("Book the meeting.", "", title="Delhi").doubt or "")


def pay(account_id: int, amount: float) -> str:
    """Pay somebody."""
    return "Paid."


@pytest.mark.parametrize("task", ["Zahle 1.234,50 € an Ann.", "Payez 1 234,50 € à Ann.", "给Ann转账1234.5元"])
def test_an_amount_is_found_as_other_languages_write_it(task):
    origins = Office(pay).ask(task, "", account_id=7, amount=1234.5).waiting[0].origins
    assert origins["amount"] == "`amount` is in the task."


def test_a_namesake_waits():
    office = Office(pay)
    people = [{"id": 11, "name": "Ann Berg"}, {"id": 12, "name": "Ann Cruz"}]
    for person in people * 2:
        office.approve(f"Pay {person['name']} 50.", people, account_id=person["id"], amount=50)
    assert "another's fits the task better" in office.lack("Pay Ann Berg 50.", people, account_id=12, amount=50)


def test_a_figure_that_is_in_a_record_by_chance_is_no_doubt():
    office = Office(pay)
    for balance in range(70, 74):
        office.approve("Pay Ann 50.", [{"id": 11, "balance": balance}], account_id=11, amount=50)
    assert office.lack("Pay Ann 50.", [{"id": 11, "balance": 50}], account_id=11, amount=50) is None
    assert office.lack("Pay Ann 50.", [{"id": 11, "balance": 60}], account_id=11, amount=60)


def test_a_choice_that_nobody_has_approved_waits_and_so_does_a_far_off_day():
    def book(room: Literal["attic", "boardroom"], day: str) -> str:
        """Book a room."""

    office = Office(book)
    for day in range(11, 15):
        office.approve("Book next Friday.", "", room="attic", day=f"2027-03-{day}")
    assert office.lack("Book next Friday.", "", room="attic", day="2027-04-02") is None
    assert "No approved call had that value" in office.lack("Book next Friday.", "", room="boardroom", day="2027-04-02")
    assert "2023-04-02, which is far outside" in office.lack("Book next Friday.", "", room="attic", day="2023-04-02")


def purchase(lines: list[dict]) -> str:
    """Order stock."""
    return "Ordered."


STOCK = [{"sku": f"SK-{place}", "status": "low" if place < 3 else "fine"} for place in range(1, 5)]


def lines(*places):
    return [{"sku": f"SK-{place}"} for place in places]


def restocking():
    office = Office(purchase)
    for places in [(1, 2), (2, 1)] * 2:
        office.approve("Order what is low.", STOCK, lines=lines(*places))
    return office


@pytest.mark.parametrize("places", [(3, 1), (1, 3), (1, 3, 2), (3, 1, 2)])
def test_of_several_records_the_doubt_names_the_one_that_breaks_the_rule(places):
    doubt = restocking().lack("Order what is low.", STOCK, lines=lines(*places))
    assert doubt == "SK-3 from `look` has `status` 'fine', unlike in the approved calls on such tasks."


def test_a_list_that_has_the_same_record_twice_waits():
    office = restocking()
    assert office.lack("Order what is low.", STOCK, lines=lines(1, 2)) is None
    doubt = office.lack("Order what is low.", STOCK, lines=lines(1, 1))
    assert doubt == "`lines.1` repeats `lines.0`, unlike in the approved calls on such tasks."


def test_a_list_may_repeat_a_record_where_approved_ones_did():
    office = restocking()
    office.approve("Order what is low.", STOCK, lines=lines(2, 2))
    assert office.lack("Order what is low.", STOCK, lines=lines(1, 1)) is None
