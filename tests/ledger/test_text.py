import pytest

from reflectory.ledger import UsageError
from reflectory.ledger.text import decoded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, newline):
    assert decoded(f"Frage für{newline}你 🙂".encode(encoding), "task.txt") == "Frage für\n你 🙂"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("one\ncafé".encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\x03\x04\x00\x00", "is not text"),
        (b"\x00\x01\x02\x03", "is not text"),
        (b"a\x00bc", "is not text"),
    ],
)
def test_what_is_not_text_is_refused_by_name(data, cause):
    with pytest.raises(UsageError, match=f"task.txt {cause}"):
        decoded(data, "task.txt")
