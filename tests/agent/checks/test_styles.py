import pytest

from reflectory import Agent
from reflectory.checks.styles import style
from reflectory.ledger.errors import UsageError
from reflectory.testing import ScriptedModel

SOURCES = ["Solar is cheap.", "Wind is steady.", "Storage is dear."]
SUMMARY = "Renewables are growing. Storage lags behind."
CONCISE = f"{SUMMARY}\n\nFindings:\n- Solar is cheap [1].\n- Prices may fall [?]."
DETAIL = "Prices fell in every year of the last decade, and most new plants now beat coal on cost"
REPORT = f"{SUMMARY}\n\n## Supply\n{DETAIL} [1][2].\n\n## Storage\n{DETAIL} [3]."
DETAIL_ZH = "过去十年里价格每年都在下降，现在大多数新建电站的成本已经低于燃煤电站"


def feedback(name, answer, task="How is energy changing?", context=SOURCES):
    return " ".join(check(answer, task=task, context=context).feedback for check in style(name).checks).strip()


@pytest.mark.parametrize(
    ("name", "answer", "task"),
    [
        ("concise", CONCISE, "How is energy changing?"),
        ("concise", f"## Summary\n{SUMMARY}\n## Findings\n1. Solar is cheap [1].", "What does 能源 mean here?"),
        ("concise", "可再生能源在增长。储能落后。\n- 太阳能很便宜[1]。", "LangGraph 能源如何变化？"),
        ("concise", "再エネは伸びている。蓄電は遅い。\n・太陽光は安い【1】。", "エネルギーはどう変わる？"),
        ("concise", "Энергия дешевеет. Хранение отстаёт.\n- Солнце дёшево [1].", "Что с энергией?"),
        ("comprehensive", REPORT, "How is energy changing?"),
        ("comprehensive", f"# Energy\n## Summary\n{REPORT}\n## Limitations\nNo data on tides.", "Energy?"),
        ("comprehensive", f"能源在变。\n## 供应\n{DETAIL_ZH}[1][2]。\n## 储能\n{DETAIL_ZH}[3]。", "能源如何变化？"),
    ],
)
def test_a_well_formed_answer_passes_in_any_language(name, answer, task):
    assert feedback(name, answer, task) == ""


@pytest.mark.parametrize(
    ("name", "answer", "advice"),
    [
        ("concise", "", "summary of two or three sentences"),
        ("concise", "One only.\n- Solar [1].", "it has 1 now"),
        ("concise", f"{SUMMARY} [1]", "list findings"),
        ("concise", f"{CONCISE}\n- Coal is dead.", 'End "Coal is dead."'),
        ("concise", f"{CONCISE}\n- {'word ' * 41}[1]", "Shorten"),
        ("concise", CONCISE + "\n- More [2]." * 6, "Keep the 7"),
        ("concise", f"{CONCISE}\n\n{'word ' * 41}", "Remove the text after"),
        ("concise", f"{CONCISE}\n- Tides [4].", "no source [4]"),
        ("concise", "能源在增长。储能落后。\n- 太阳能便宜[1]。", "language of the task"),
        ("comprehensive", "", "summary paragraph"),
        ("comprehensive", f"{SUMMARY} [1][2][3]", "at least 2 sections"),
        ("comprehensive", f"{REPORT}\n## Wind\nSteady [2].", '"Wind" is thin'),
        ("comprehensive", f"{REPORT}\n## Limitations", "Write something under"),
        ("comprehensive", REPORT.replace(" [3]", ""), 'In "Storage", end each claim'),
        ("comprehensive", REPORT.replace("[2]", ""), "cites 2 sources but must cite at least 3"),
    ],
)
def test_a_thin_or_unsupported_answer_is_told_what_to_change(name, answer, advice):
    assert advice in feedback(name, answer)


def test_an_english_answer_to_a_chinese_task_fails():
    assert "language of the task" in feedback("concise", CONCISE, "能源如何变化？")


def test_one_source_needs_only_one_section():
    assert feedback("comprehensive", f"{SUMMARY}\n## Solar\n{DETAIL} [1].", context=SOURCES[:1]) == ""


def test_an_unknown_style_names_the_known_ones():
    with pytest.raises(UsageError, match="concise or comprehensive"):
        Agent(ScriptedModel(), style="brief")
