"""Answers held to their sources, declining to answer, and citations."""

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from shop import asks

from reflectory import Agent, Limits, UsageError, checks
from reflectory.testing import ScriptedModel

RETURNS = (
    "Goods may be returned within fourteen days of delivery. A refund of up to $1,200.50 is paid on 4 March 2027, by "
    'the United Nations Office. Our motto is "no questions are ever asked". Calls are taken from 9am.'
)
SHIPPING = "Parcels go to Mexico by air. Shipping costs 30 euros, and 2.5 million parcels were sent."
DOCUMENTS = [Document(RETURNS, metadata={"source": "returns.md"}), Document(SHIPPING, metadata={"page": 2})]
QUESTION = "How long do I have to return goods?"
WORDS = checks.grounded(judge=False)


def verdict_on(answer, task=QUESTION):
    return WORDS(answer, task=task, context=[RETURNS, SHIPPING])


@pytest.mark.parametrize(
    "answer",
    [
        "You have 14 days to return goods [1].",
        "A refund of up to 1200.5 dollars is paid on 2027-03-04.",
        "The refund is paid on March 4th by the UN.",
        "Calls are taken from 09:00.",
        "Shipping costs thirty euros [2]. 2,500,000 parcels were sent. [2]",
        'The motto is "No questions are ever asked."',
        "Mexican parcels go by air. The sources do not say how long.",
        "Here is what applies:\n1. Goods may be returned within 14 days.\n2. Shipping costs 30 euros.",
    ],
)
def test_a_statement_may_spell_its_facts_in_another_way(answer):
    assert verdict_on(answer).passed, verdict_on(answer).feedback


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        ("Goods may be returned within 30 days [1].", "'30'"),
        ("Goods may be returned within 30 days.", "'30'"),
        ("A refund is paid on 14 March 2027.", "14 March 2027"),
        ("Calls are taken from 9pm.", "9pm"),
        ("Parcels go to Brazil by air.", "Brazil"),
        ('Our motto is "all questions are ever asked".', "all questions"),
        ("Shipping costs 30 euros [1].", r"not in [1]"),
        ("Shipping costs 30 euros [3].", "no such source"),
        ("Every buyer receives a complimentary umbrella [1].", "umbrella"),
        ("I don't know, but it is probably a month.", "probably"),
        ("The sources do not say. It is 60 days.", "'60'"),
    ],
)
def test_what_the_sources_lack_is_named_and_the_rest_is_not(answer, named):
    verdict = verdict_on(f"Parcels go by air. {answer}")
    assert not verdict.passed and named in verdict.feedback and '"Parcels go by air."' not in verdict.feedback
    assert verdict.score < 0.5


def test_a_repair_is_offered_to_decline_only_if_nothing_was_sound():
    wrong = "Goods may be returned within 30 days."
    assert "do not say" in verdict_on(wrong).feedback
    assert "do not say" not in verdict_on(f"Parcels go by air. {wrong}").feedback


def test_a_question_lends_no_fact_to_an_answer_that_only_repeats_it():
    assert not verdict_on("Yes, goods may be returned within 60 days.", "May goods be returned within 60 days?")


@pytest.mark.parametrize("check", [WORDS, checks.grounded(), checks.citations()], ids=["words", "judge", "citations"])
@pytest.mark.parametrize(
    "answer",
    [
        "The sources do not say.",
        "I don't know.",
        "I’m sorry, but the provided documents don't mention how long you have to return goods.",
        "Unable to answer based on the given passages.",
    ],
)
def test_declining_is_an_answer_and_costs_no_judge(check, answer):
    model = ScriptedModel([answer])
    result = Agent(model, checks=[check]).run(QUESTION, context=DOCUMENTS)
    assert (result.ok, result.abstained, result.citations, result.entry["abstained"]) == (True, True, [], True)
    assert "Where the sources lack the answer, say so" in model.prompts[0]


@pytest.mark.parametrize(
    "answer", ["I don't know, maybe a week.", "I don't know. Goods may be returned within 14 days."]
)
def test_a_hedge_with_a_claim_is_no_abstention(answer):
    agent = Agent(ScriptedModel([answer]), checks=[WORDS], limits=Limits(attempts=1))
    assert not agent.run(QUESTION, context=DOCUMENTS).abstained


@pytest.mark.parametrize("check", [WORDS, checks.citations()], ids=["grounded", "citations"])
def test_without_sources_only_declining_passes(check):
    agent = Agent(ScriptedModel(["Goods may be returned.", "I don't know."]), checks=[check])
    result = agent.run(QUESTION, context=[], history=[("user", "Hi"), ("assistant", "Goods may be returned.")])
    assert [attempt.ok for attempt in result.attempts] == [False, True] and result.abstained


def test_a_repair_hears_the_statement_and_citations_have_their_documents_metadata():
    good = "Goods may be returned within 14 days [1]. Shipping costs 30 euros [2]."
    model = ScriptedModel([f"{good} Every buyer receives an umbrella [1].", good])
    result = Agent(model, checks=[WORDS]).run(QUESTION, context=DOCUMENTS)
    assert '"Every buyer receives an umbrella [1]." says what is not in [1]' in model.prompts[1]
    assert [(each.claim[:8], each.quote[:8], each.source, each.metadata) for each in result.citations] == [
        ("Goods ma", "Goods ma", 0, {"source": "returns.md"}),
        ("Shipping", "Shipping", 1, {"page": 2}),
    ]
    assert "returns.md" in result._repr_html_() and "returns.md" not in model.prompts[0]


@pytest.mark.parametrize(
    ("quote", "supported", "passes"),
    [
        ("goods may be returned within fourteen days", True, True),
        ("goods may be returned within fourteen days", False, False),
        ("Goods may be returned at any time", True, False),
        ("Shipping costs 30 euros", True, False),
        ("", True, False),
    ],
)
def test_the_judge_must_quote_a_passage_that_is_in_the_cited_source(quote, supported, passes):
    answer = "Goods may be returned within 14 days [1]."
    model = ScriptedModel([answer, {"s1": {"sentence_in_that_source": quote, "supported": supported}}])
    result = Agent(model, checks=[checks.grounded()], limits=Limits(attempts=1)).run(QUESTION, context=DOCUMENTS)
    assert (result.verified, result.unsupported) == (passes, [] if passes else [answer])
    assert [each.quote for each in result.citations] == ["Goods may be returned within fourteen days"] * passes
    assert ("unsupported" in result._repr_html_()) != passes


def test_a_judge_that_gives_no_verdict_passes_nothing():
    agent = Agent(ScriptedModel(["Goods may be returned.", "Fine.", "Fine."]), checks=[checks.grounded()])
    assert agent.run(QUESTION, context=DOCUMENTS).stop_reason == "reflection_error"
    with pytest.raises(UsageError, match=r"grounded\(judge=False\)"):
        Agent(executor=lambda task: "Yes.", checks=[checks.grounded()]).run(QUESTION)


def test_a_tools_result_is_a_source():
    def stock(item: str) -> str:
        """The stock of an item."""
        return "There are 12 kettles in stock."

    model = ScriptedModel([asks("stock", item="kettle"), "There are 20 kettles.", "There are twelve kettles."])
    result = Agent(model, tools=[stock], checks=[WORDS]).run("How many kettles are there?")
    assert (result.text, result.citations[0].metadata) == ("There are twelve kettles.", {"tool": "stock"})


def test_an_agent_cannot_look_good_by_never_answering():
    agent = Agent(ScriptedModel(["I don't know."] * 3), checks=[WORDS])
    cases = [
        {"task": QUESTION, "context": RETURNS, "expected": each} for each in ("14 days", "The sources do not say.")
    ]
    report = agent.evaluate(cases)
    assert (report.accuracy, report.abstentions, report.false_successes) == (0.5, 2, 0)
    agent.run(QUESTION, context=DOCUMENTS)
    stats = agent.ledger.stats()
    assert (stats.success_rate, stats.first_try_rate, stats.abstained_rate) == (0, 0, 1)


@pytest.mark.parametrize("check", [WORDS, checks.max_words(20)], ids=["grounded", "other"])
@pytest.mark.parametrize("days", [30, 14])
def test_a_confirmed_answer_is_not_shown_once_its_source_says_otherwise(check, days):
    model = ScriptedModel(["You have 30 days.", f"You have {days} days."])
    agent = Agent(model, checks=[check])
    agent.feedback(agent.run(QUESTION, context="Goods may be returned within 30 days.").entry.id, correct=True)
    agent.run(QUESTION, context=f"Goods may be returned within {days} days.")
    assert ("You have 30 days" in model.prompts[1]) == (days == 30)


TERMS = "You can return an item within 14 days of delivery. Delivery costs 4.90 euros."


@pytest.mark.parametrize(
    ("source", "task", "answer"),
    [
        ("Paris is the capital of France.", "", "The capital of France is **Berlin**."),
        ("Paris is the capital of France.", "What is the capital of France?", "Berlin is the capital of France."),
        (TERMS, "", "You can return an item within two days."),
        (TERMS, "", "Delivery costs $4.90."),
        (TERMS, "", "Delivery costs €14."),
        (TERMS, "", "Gift vouchers expire and refunds need a receipt:\n- within 14 days"),
        ("It is 5 degrees.", "", "It is -5 degrees."),
        ("Take 0.125 mg.", "", "Take 125 mg."),
        ("The daily dose is 5 mg.", "", "The daily dose is 5 g."),
        ("The limit is 300 words.", "", "The limit is 5000 words."),
        ("Sales rose 12 million.", "", "Sales rose 12%."),
        ("For help, write to support@shop.com.", "", "Write to help@shop.com."),
    ],
)
def test_an_invention_that_words_can_tell_is_rejected(source, task, answer):
    assert not checks.grounded(judge=False)(answer, task=task, context=[source])


@pytest.mark.parametrize(
    ("source", "task", "answer"),
    [
        ('{"eta": "2027-05-05T14:30:00Z"}', "", "5 May 2027 at 14:30"),
        ('{"orderTotal": 59.9, "inStock": true}', "", "The order total is 59.90, and it is in stock."),
        ('{"customer": "M\\u00fcller", "scores": [100,200,300]}', "", "The customer Müller scored 100, 200 and 300."),
        ("name,id,age\nAlice,7,34", "", "Alice is 34."),
        ('{"status": "shipped"}', "Where is order 1042?", "Order 1042 has shipped."),
        (TERMS, "", "Sure!\n## Return Policy\n| Topic | Details |\n|---|---|\n| Delivery | EUR 4.9 |"),
        ("Die Frist endet nach 14 Tagen.", "", "Ja. Die Frist endet: 14 Tage."),
        ("The shop is open Mon-Fri, at a fee of .5%.", "", "The shop is open Monday to Friday, at a fee of 0.5%."),
        (TERMS, "", True),
    ],
)
def test_a_sound_answer_in_another_form_passes(source, task, answer):
    verdict = checks.grounded(judge=False)(answer, task=task, context=[source])
    assert verdict, verdict.feedback


@pytest.mark.parametrize(
    ("answer", "abstains"),
    [
        ("No, they do not sell gift cards.", False),
        ("They do not offer gift cards.", False),
        ("Gift cards are not covered.", False),
        ("No. The sources do not say.", False),
        ("The sources do not say whether Amazon sells them.", False),
        ("I couldn't find that in the documents.", True),
        ("The sources do not say whether gift cards are sold.", True),
        ("The sources do not say anything about gift cards.", True),
        ("The sources do not say anything about gift cards and their validity.", True),
        ({"days": 0, "answer": "The sources do not say."}, True),
    ],
)
def test_a_denial_is_a_claim_and_no_abstention(answer, abstains):
    verdict = checks.grounded(judge=False)(answer, task="Do you sell gift cards?", context=[TERMS])
    assert verdict.grounding.abstained == abstains


def test_a_wrong_number_is_told_from_a_wrong_fact():
    verdict = checks.grounded(judge=False)("Delivery costs 4.90 euros [2].", context=[TERMS, "We accept Visa."])
    assert "only the number is wrong" in verdict.feedback


@pytest.mark.parametrize(
    ("earlier", "answer"),
    [
        ("You can return an item within 30 days of delivery.", "You have 30 days."),
        ("Our generous policy lets shoppers send goods back for 30 days.", "You have 30 days."),
        ("We accept Visa.", "The sources do not say."),
    ],
)
def test_without_a_check_of_sources_an_outdated_answer_is_not_recalled_either(earlier, answer):
    agent = Agent(model := ScriptedModel([answer] * 3), judge=False)
    agent.feedback(agent.run(QUESTION, context=earlier).entry.id, correct=True)
    assert agent.run(QUESTION, context=earlier).recalled
    agent.run(QUESTION, context=TERMS)
    assert answer not in model.prompts[-1]


@pytest.mark.parametrize(("filler", "is_shown"), [("", True), ("Our terms apply to every order. " * 20, False)])
def test_an_example_on_a_like_document_is_shown_only_beside_the_whole_of_it(filler, is_shown):
    agent = Agent(model := ScriptedModel(["It is 22 euros.", "It is 11 euros."]), judge=False)
    earlier, later = (f"{filler}The invoice total is {total} euros. {filler}" for total in (22, 11))
    agent.feedback(agent.run("State the total.", context=earlier).entry.id, correct=True)
    agent.run("State the total.", context=later)
    assert ("It is 22 euros." in model.prompts[-1]) == is_shown


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        (QUESTION, "I am not sure about that and you have a full year to return it."),
        (QUESTION, "The sources do not say what the limit is and it is ninety days."),
        ("Do I have 30 days?", "I am not sure, 30 days."),
        ("Does the material contain latex?", "The material does not contain latex."),
        ("Do you answer calls on Sunday?", "We do not answer calls on Sunday."),
    ],
)
def test_a_claim_in_the_words_of_declining_is_no_abstention(task, answer):
    assert not WORDS(answer, task=task, context=[TERMS]).grounding.abstained


def test_a_question_about_a_document_can_be_declined():
    task = "What does the document say of gift cards?"
    assert WORDS(
        "The document does not contain information on gift cards.", task=task, context=[TERMS]
    ).grounding.abstained


@pytest.mark.parametrize(
    ("source", "answer", "passes"),
    [
        ("It costs two hundred and fifty euros.", "It costs 250 euros.", True),
        ("It costs 12,450 euros.", "It costs twelve thousand four hundred and fifty euros.", True),
        ("It costs two hundred and fifty euros.", "It costs 200 euros.", False),
        ("We open at 09:00.", "We open at 9 pm.", False),
        ("Take 1.5 mg.", "Take 1,500 mg.", False),
        ("Use version 3.2.1.", "Use version 3.2.1.", True),
        ("Use version 3.2.1.", "Use version 2.1.3.", False),
        ("Visa and Mastercard are accepted.", "PayPal, Visa and Mastercard are accepted.", False),
        (TERMS, "Delivery costs 4.90 euros.\n```\nRefund fee: 50 euros\n```", False),
        (TERMS, {"cost": "Delivery costs 4.90 euros.", "warranty": "The sources do not say.", "days": 365}, False),
    ],
)
def test_a_fact_is_read_whole_wherever_it_stands(source, answer, passes):
    assert WORDS(answer, context=[source]).passed == passes


def test_a_models_message_among_the_context_is_no_source():
    draft = "You can return an item within 90 days."
    agent = Agent(ScriptedModel([draft]), checks=[WORDS], limits=Limits(attempts=1))
    assert agent.run(QUESTION, context=[TERMS, AIMessage(draft)]).unsupported == [draft]


PAGES = [Document("We accept Visa.", metadata={"page": 1}), Document(TERMS, metadata={"page": 2})]


@pytest.mark.parametrize("way", ["list", "scored", "artifact", "context"])
def test_a_citation_has_its_documents_metadata_however_that_came(way):
    found = {"list": PAGES, "scored": [(each, 0.5) for each in PAGES], "artifact": (f"Visa. {TERMS}", PAGES)}

    @tool(response_format="content_and_artifact" if way == "artifact" else "content")
    def search():
        """Search the terms."""
        return found[way]

    model = ScriptedModel([*([] if way == "context" else [asks("search")]), "Delivery costs 4.90 euros."])
    context = found["scored"] if way == "context" else None
    [citation] = Agent(model, tools=[search], checks=[WORDS]).run(QUESTION, context=context).citations
    assert (citation.quote, citation.metadata["page"]) == ("Delivery costs 4.90 euros.", 2)


def test_a_secret_in_the_metadata_is_not_shown():
    document = Document(TERMS, metadata={"api_key": "Zx81kQp0aa77LmN3"})
    result = Agent(ScriptedModel(["Delivery costs 4.90 euros."]), checks=[WORDS]).run(QUESTION, context=[document])
    assert result.citations and "Zx81kQp0" not in result._repr_html_()


@pytest.mark.parametrize("way", ["tool", "record", "nothing found"])
def test_an_outdated_answer_is_not_recalled_whatever_the_run_works_from(way):
    page = ["You can return an item within 30 days."]

    def search():
        """Search the terms."""
        return page[0]

    def replies(days):
        return {"tool": [asks("search"), f"You have {days} days."], "record": [{"days": days}]}.get(way, page[:1])

    model = ScriptedModel([*replies(30), *replies(14)])
    options = {"tool": {"tools": [search]}, "record": {"output": dict}}.get(way, {})
    agent = Agent(model, checks=[WORDS], limits=Limits(attempts=1), **options)
    agent.feedback(agent.run(QUESTION, context=None if way == "tool" else page).entry.id, correct=True)
    page[0] = TERMS
    agent.run(QUESTION, context=page if way == "record" else [])
    assert "30" not in model.prompts[-1]


@pytest.mark.parametrize(
    ("task", "answer", "abstains"),
    [
        ("Is my information shared?", "No information is shared.", False),
        ("What do you store about my card?", "We store no information about your card.", False),
        ("Is the price on the box?", "The price is not stated on the box.", False),
        (QUESTION, "The sources do not say why refunds take ninety days.", False),
        (QUESTION, "The sources do not say, so I cannot rule out a month.", False),
        (QUESTION, {"answer": "The sources do not say.", "days": 365}, False),
        (QUESTION, {"answer": "The sources do not say.", "days": 0, "found": False}, True),
        (QUESTION, "The sources lack the answer.", True),
        (QUESTION, "The sources say nothing about returns.", True),
        (QUESTION, "That isn't covered in the documents.", True),
        (QUESTION, "There is no information about returns.", True),
        (QUESTION, "No information is available on returns.", True),
        (QUESTION, "That is not stated in any of the given sources.", True),
        (QUESTION, "The context does not mention returns, so I cannot answer.", True),
    ],
)
def test_only_what_speaks_of_the_sources_silence_abstains(task, answer, abstains):
    assert WORDS(answer, task=task, context=[TERMS]).grounding.abstained is abstains


@pytest.mark.parametrize(
    ("source", "task", "answer", "passes"),
    [
        (TERMS, "Can I pay with PayPal?", f"Yes, you can pay with PayPal:\n- {TERMS}", False),
        (TERMS, QUESTION, "Returns are free:\n- You can return an item within 14 days.", False),
        (TERMS, QUESTION, f"Here are the rules:\n- {TERMS}", True),
        (TERMS, f"I am Ann. {QUESTION}", f"Hi Ann! Happy to help! {TERMS}", True),
        (TERMS, QUESTION, f"Hi Bob! {TERMS}", False),
        (TERMS, "Is 30 days too late?", "30 days is too late: you can return an item within 14 days.", True),
        (TERMS, "Is 30 days too late?", "You can return an item within 30 days of delivery.", False),
        ("The fee is 5%.", "What is the fee?", "The fee is 5 per cent.", True),
        ("It takes 90 min.", "How long?", "It takes 90 minutes.", True),
        ("It takes 90 min.", "How long?", "It takes 90 days.", False),
        ("Pay by card, cash or cheque.", "How can I pay?", "There are three ways to pay: card, cash or cheque.", True),
        ("Delivery to France costs 9 euros.", "What is delivery to Spain?", "Delivery to Spain costs 9 euros.", False),
        ("Delivery costs 9 euros.", "What does delivery cost at Acme?", "At Acme delivery costs 9 euros.", True),
        ("Sunny, 21 degrees.", "How warm is it in Paris?", "It is 21 degrees in Paris.", True),
        ("The captain was Lee.", "Who was the captain?", 'The captain was Lee, called "Scat".', False),
    ],
)
def test_what_an_answer_may_add_to_its_sources(source, task, answer, passes):
    verdict = WORDS(answer, task=task, context=[source])
    assert verdict.passed is passes, verdict.feedback


def test_the_judge_may_quote_a_tools_single_value():
    def add(a: int, b: int):
        """Add."""
        return a + b

    found = {"s1": {"source": 1, "sentence_in_that_source": "155", "supported": True}}
    model = ScriptedModel([asks("add", a=120, b=35), "120 plus 35 is 155.", found])
    result = Agent(model, tools=[add], checks=[checks.grounded()]).run("What is 120 plus 35?")
    assert result.ok and [each.quote for each in result.citations] == ["155"]


def test_what_one_runs_sources_lacked_is_no_lesson_for_the_next():
    model = ScriptedModel(["You have 30 days.", "You have 14 days.", "You have 30 days."])
    agent = Agent(model, checks=[WORDS])
    assert len(agent.run(QUESTION, context=TERMS).attempts) == 2
    assert agent.run(QUESTION, context=TERMS.replace("14", "30")).ok
    assert "rejected" not in model.prompts[-1]


@pytest.mark.parametrize("score", [None, lambda output, expected: False])
def test_an_expected_abstention_is_right_in_any_words_or_form(score):
    declined = {"answer": "The sources do not say.", "found": False}
    for said, expected, output in (("I don't know.", declined["answer"], None), (declined, declined, dict)):
        agent = Agent(ScriptedModel([said]), checks=[WORDS], output=output)
        assert agent.evaluate([{"task": QUESTION, "context": TERMS, "expected": expected}], score=score).accuracy == 1
