"""SmolLM3's chat template, as the real llama.cpp renders it and parses by it. Only the weights are made up."""

import asyncio

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from reflectory.models import resolve_model

TWO_CALLS = (
    '<tool_call>\n{"name": "price", "arguments": ',
    '{"item": "tea"}}\n</tool_call>',
    '\n<tool_call>\n{"name": "price", "arguments": ',
    '{"item": "cake"}}\n</tool_call>',
)
TURN = "<|im_start|>assistant\n<think>\n\n</think>\n"


@tool(return_direct=True)
def price(item: str) -> int:
    """The price of one item."""
    return {"tea": 3, "cake": 4}[item]


@pytest.fixture
def model(smollm3):
    return resolve_model(f"local:{smollm3(*TWO_CALLS)}")


def prompt(model, messages, **options):
    address = model.openai_api_base.removesuffix("v1") + "apply-template"
    return model.root_client.post(address, body={"messages": messages, **options}, cast_to=object)["prompt"]


def streamed(model, task):
    first, *rest = model.stream(task)
    return sum(rest, first)


@pytest.mark.parametrize(
    "ask", [lambda model, task: model.invoke(task), lambda model, task: asyncio.run(model.ainvoke(task)), streamed]
)
def test_parallel_calls_come_back_as_tool_calls(model, ask):
    reply = ask(model.bind_tools([price]), "Tea and cake?")
    assert [(call["name"], call["args"]["item"]) for call in reply.tool_calls] == [("price", "tea"), ("price", "cake")]
    assert (reply.content, reply.response_metadata["finish_reason"]) == ("", "tool_calls")


def test_a_tool_chosen_by_name_is_the_only_one_that_can_be_called(model):
    class Refund(BaseModel):
        """Give the money back."""

    def called(choice):
        reply = model.bind_tools([price, Refund], tool_choice=choice).invoke("Tea?", max_tokens=8)
        return {call["name"] for call in (*reply.tool_calls, *reply.invalid_tool_calls)}

    assert called("price") == {"price"}
    assert "price" not in called("Refund")


def test_create_agent_runs_the_calls(model):
    agents = pytest.importorskip("langchain.agents")
    messages = agents.create_agent(model, [price]).invoke({"messages": ["Tea and cake?"]})["messages"]
    assert [message.content for message in messages if message.type == "tool"] == ["3", "4"]


def test_a_later_turn_shows_the_calls_as_the_model_wrote_them_and_their_results(model):
    calls = [
        {"id": item, "type": "function", "function": {"name": "price", "arguments": f'{{"item":"{item}"}}'}}
        for item in ("tea", "cake")
    ]
    opening, tools = [{"role": "user", "content": "Tea and cake?"}], [convert_to_openai_tool(price)]
    results = [{"role": "tool", "tool_call_id": item, "content": cost} for item, cost in (("tea", "3"), ("cake", "4"))]
    first = prompt(model, opening, tools=tools)
    later = prompt(
        model, [*opening, {"role": "assistant", "content": None, "tool_calls": calls}, *results], tools=tools
    )
    assert "{'type': 'function', 'function': {'name': 'price', 'description': 'The price of one item.'" in first
    assert later == (
        f"{first}{''.join(TWO_CALLS)}<|im_end|>\n<|im_start|>user\n"
        f"<tool_response>\n3\n</tool_response>\n<tool_response>\n4\n</tool_response><|im_end|>\n{TURN}"
    )


def test_the_prompt_has_thinking_off_no_date_and_every_message(model):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "system", "content": "Use French."},
    ]
    assert prompt(model, messages) == (
        "<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\nBe brief.\n\n"
        f"<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>system\nUse French.<|im_end|>\n{TURN}"
    )


def test_the_server_reads_instructions_tools_and_earlier_turns_only_once(model):
    def read(*messages):
        usage = model.bind_tools([price]).invoke([SystemMessage("Sell."), *messages], max_tokens=1).usage_metadata
        return usage["input_tokens"], usage["input_token_details"]["cache_read"]

    call = AIMessage("", tool_calls=[{"name": "price", "args": {"item": "tea"}, "id": "1"}])
    first, _ = read(HumanMessage("Tea?"))
    assert read(HumanMessage("Tea?"), call, ToolMessage("3", tool_call_id="1"))[1] >= first
    assert read(HumanMessage("Cake?"))[1] > first - len(f"Tea?<|im_end|>\n{TURN}")


def test_a_schema_still_binds_the_reply(smollm3):
    class Count(BaseModel):
        count: int

    folder = smollm3('{"count": ', "7}", " and some chatter")
    model = resolve_model(f"local:{folder}")
    assert model.invoke("How many?").content == '{"count": 7} and some chatter'
    assert model.with_structured_output(Count).invoke("How many?") == Count(count=7)


def test_a_converted_file_gets_the_template_of_the_version_that_serves_it(smollm3, tmp_path, monkeypatch):
    from reflectory.local.weights import prepare

    (older := tmp_path / "older.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    with monkeypatch.context() as patch:
        patch.setattr("reflectory.local.convert._TEMPLATE", older)
        file = prepare(str(smollm3("Hello")))
    (foreign := tmp_path / "foreign.gguf").write_bytes(file.read_bytes().replace(b"reflectory", b"other tool"))
    messages = [{"role": "user", "content": "Hi"}]
    assert prompt(resolve_model(f"local:{file}"), messages).endswith(TURN)
    assert prompt(resolve_model(f"local:{foreign}"), messages) == "Hi"


def test_smollm2_keeps_its_own_template(weights):
    assert prompt(resolve_model(f"local:{weights}"), [{"role": "user", "content": "Hi"}]) == "Hi\n"
