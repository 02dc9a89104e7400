import pytest
from ledger_samples import recalled, record

from reflectory.ledger import Ledger, UsageError
from reflectory.ledger.text import estimate

# What was asked before, and a later task that shares only some of its words.
SCRIPTS = {
    "English": ("My card payment was declined twice", "why are card payments being declined?"),
    "German": ("Überweisung wurde zurückgebucht", "warum UBERWEISUNGEN fehlschlagen"),
    "Russian": ("Как заблокировать карту", "заблокируйте мою карту"),
    "Greek": ("Ακύρωση παραγγελίας", "ΑΚΥΡΩΣΗ συνδρομής"),
    "Chinese": ("支付失败后如何重试", "请重试支付"),
    "Japanese": ("パスワードを忘れました", "パスワード変更"),
    "Korean": ("배송이 지연되었습니다", "배송 지연 문의"),
    "Thai": ("ต้องการยกเลิกคำสั่งซื้อ", "ยกเลิกคำสั่งซื้อได้ไหม"),
    "Hindi": ("मेरा खाता बंद करें", "खाता कैसे बंद होगा"),
    "Arabic": ("أريد استرداد المبلغ", "استرداد المبلغ متأخر"),
}


def test_the_nearest_example_is_found_in_any_script(ledger):
    for script, (task, _) in SCRIPTS.items():
        record(ledger, task, script, proved=True)
    assert {script: recalled(ledger, later) for script, (_, later) in SCRIPTS.items()} == {s: [s] for s in SCRIPTS}


def test_no_task_is_read_as_query_syntax(ledger):
    record(ledger, "what's C++?", "a language", proved=True)
    assert recalled(ledger, "what's C++?") == ["a language"]
    for task in ('"', "", " ", "重试", "* OR NEAR(", "%", "\0", "\ud800", "x" * 1_000_000):
        assert recalled(ledger, task) == []


def test_examples_come_best_first_and_unrelated_ones_stay_out(ledger):
    for task in ("How do I reset my card PIN?", "How do I reset my router?", "How do I bake bread?"):
        record(ledger, task, task, proved=True)
    found = ledger.recall("How do I reset the PIN of a card?", name=None, scope=None)
    assert [memory.id for memory in found] == ["R-001", "R-002"]
    assert 1 >= found[0].similarity > found[1].similarity > 0


def test_name_and_scope_match_exactly_and_none_is_no_wildcard(ledger):
    owners = [(None, None), ("a", None), (None, "a"), ("a", "a"), ("a", "A"), ("a", ""), ("a", "%"), ("a", "None")]
    for name, scope in owners:
        record(ledger, "refund policy", repr((name, scope)), name=name, scope=scope, proved=True)
    for name, scope in owners:
        assert recalled(ledger, "refund policy", name=name, scope=scope) == [repr((name, scope))]


def test_closer_examples_of_another_scope_do_not_crowd_out_ones_own(ledger):
    with ledger.store.transaction():
        record(ledger, "refund for a broken lamp", "ours", scope="small", proved=True)
        for number in range(60):
            record(ledger, f"refund policy {number}", "theirs", scope="large", proved=True)
    assert recalled(ledger, "refund policy", scope="small") == ["ours"]


def test_a_repeated_task_is_one_example_and_a_persons_answer_stands_for_it(ledger):
    record(ledger, "refund policy", "old", proved=True)
    record(ledger, "refund  policy", "new", proved=True)
    assert recalled(ledger, "refund policy") == ["new"]
    ledger.feedback("R-001", answer="corrected")
    record(ledger, "refund policy", "newest", proved=True)
    assert recalled(ledger, "refund policy") == ["corrected"]
    ledger.forget("R-001")
    assert recalled(ledger, "refund policy") == ["newest"]


def test_examples_that_share_an_answer_outrank_a_nearer_one_but_not_a_copy():
    ledger = Ledger()
    for task in ("parcel late", "courier missing", "tracking stuck"):
        record(ledger, task, "team 1", proved=True)
    record(ledger, "parcel courier invoice", "team 2", proved=True)
    assert recalled(ledger, "parcel courier tracking")[0] == "team 1"
    record(ledger, "tracking the parcel courier", "team 3", proved=True)
    assert recalled(ledger, "parcel courier tracking")[0] == "team 3"


def test_the_words_of_a_label_count_and_the_length_of_an_answer_does_not():
    ledger = Ledger()
    for task, answer in [("card one", "stolen"), ("card two", "fee"), ("card three", "Ask the branch. " * 9)]:
        record(ledger, task, answer, proved=True)
    named, short, long = ledger.recall("card stolen", name=None, scope=None)
    assert named.text == "stolen" and named.similarity > short.similarity == long.similarity


def test_under_the_cap_a_lesson_is_cut_visibly_and_an_answer_never():
    ledger = Ledger()
    record(ledger, "refund policy", "word " * 500, proved=True)
    record(ledger, "refund policy for gifts", "14 days", proved=True, lesson="Name the period. " * 100)
    texts = {
        memory.kind: memory.text for memory in ledger.recall("refund policy", name=None, scope=None, max_tokens=80)
    }
    assert texts["example"] == "14 days"
    assert texts["lesson"].endswith("…") and len(texts["lesson"]) <= 4 * 40
    assert recalled(ledger, "refund policy", max_tokens=0) == []


def test_a_long_template_is_left_out_of_an_example():
    ledger, template = Ledger(), "Choose one label of: " + ", ".join(f"label_{n}" for n in range(300)) + ". Message: "
    record(ledger, template + "my card is lost", "lost_card", proved=True)
    record(ledger, template + "exchange rates", "rates", proved=True)
    best = ledger.recall(template + "I lost a card", name=None, scope=None)[0]
    assert best.text == "lost_card"
    assert best.task.startswith("…") and best.task.endswith("my card is lost") and len(best.task) < 100


class Meanings:
    """Texts about cars point one way, and all others another."""

    def __init__(self):
        self.seen = []

    def embed_query(self, text):
        self.seen.append(text)
        return [3.0, 0.0] if "car" in text or "automobile" in text else [0.0, 2.0]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def test_embeddings_find_what_shares_no_word_within_the_scope(ledger, location):
    with Ledger(location, embeddings=Meanings()) as hybrid:
        record(hybrid, "insure a car", "form 7", proved=True)
        record(hybrid, "bake bread", "flour", proved=True)
        record(hybrid, "sell a car", "theirs", scope="acme", proved=True)
        assert recalled(hybrid, "automobile coverage") == ["form 7"]
        assert recalled(ledger, "automobile coverage") == []
        hybrid.forget("R-001")
        assert recalled(hybrid, "automobile coverage") == []


def test_a_stored_text_is_embedded_once_and_no_secret_is_sent():
    ledger = Ledger(embeddings=Meanings())
    record(ledger, "insure a car", proved=True)
    recalled(ledger, "car")
    recalled(ledger, "car password=hunter22")
    assert sorted(ledger.embeddings.seen) == ["car", "car password=[REDACTED]", "insure a car"]


def test_when_the_embeddings_fail_recall_says_so_and_matches_words():
    ledger = Ledger(embeddings=Meanings())
    ledger.embeddings.embed_documents = lambda texts: 1 / 0
    record(ledger, "insure a car", "form 7", proved=True)
    with pytest.warns(UserWarning, match="embeddings failed.*ZeroDivisionError"):
        assert recalled(ledger, "insure my car") == ["form 7"]


@pytest.mark.parametrize("options", [{"scope": 7}, {"name": ["a"]}, {"max_tokens": -1}, {"examples": "3"}])
def test_a_nonsensical_option_is_refused_by_name(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        recalled(Ledger(), "refund", **options)


def test_the_nearest_example_is_not_crowded_out_by_many_with_one_answer():
    ledger, words = Ledger(), ["parcel", "courier", "tracking", "customs", "address", "depot"]
    for number, word in enumerate(words * 3):
        record(ledger, f"{word} {words[number % 5]} case", "forward it", proved=True)
    record(ledger, "parcel courier tracking customs fraud", "call security", proved=True)
    assert "call security" in recalled(ledger, " ".join(words))


@pytest.mark.parametrize("word", ["word ", "слово ", "退款", "🙂"])
def test_a_lesson_in_any_script_is_cut_to_nearly_fill_the_cap(word):
    ledger = Ledger()
    record(ledger, "refund policy", lesson=word * 500)
    (lesson,) = ledger.recall("refund policy", name=None, scope=None, max_tokens=80)
    assert lesson.text.endswith("…") and 75 <= estimate(lesson.text) <= 80
