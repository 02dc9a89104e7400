"""From an agent's arguments and settings to its `Setup`. All is checked before a model is loaded or a file is made."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import TypeAdapter

from reflectory.checks import styles
from reflectory.ledger import Ledger
from reflectory.ledger.errors import UsageError
from reflectory.models import addresses, provider_of, resolve_model
from reflectory.nodes.data.limits import Limits
from reflectory.nodes.data.model import Model
from reflectory.nodes.data.plans import Plan, validate
from reflectory.nodes.data.policy import Policy
from reflectory.nodes.data.strategies import ANSWER_STRATEGIES
from reflectory.nodes.data.values import well_formed
from reflectory.nodes.llm.abilities import describe_model, is_chat_model
from reflectory.nodes.runtime.setup import Setup, Worker
from reflectory.nodes.workers.executor import Executor
from reflectory.nodes.workers.model import ModelWorker
from reflectory.options.arguments import as_checks, as_criteria, as_label, as_threshold, listed, one_of
from reflectory.options.tools import named_tools
from reflectory.prompts import Prompts
from reflectory.result import OUTPUT_TYPES
from reflectory.settings import Settings

_DEFAULTS = {"name": "agent", "threshold": 0.8, "plan": "auto", "learn": True, "reflection": True, "on_give_up": "best"}
_NEEDS_MODEL = 'needs a model. Give one first, as in Agent("openai:NAME", ...) or Agent("local", ...).'


def with_settings(given: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Arguments, then settings, then defaults. None stands for "not given"."""
    stored = {name: value for name, value in vars(settings).items() if value is not None}
    options = dict.fromkeys([*vars(settings), *given]) | _DEFAULTS | stored
    options |= {name: value for name, value in given.items() if value is not None}
    options["limits"] = Limits(**(settings.limits or {})).overridden_by(given.get("limits"))
    if given.get("policy") is None:
        options["policy"] = Policy(**(settings.policy or {}))
    roles = [*(options[role] for role in ("model", "executor", "judge", "critic")), *listed(options["fallbacks"])]
    options["addresses"] = addresses(roles, given, stored)
    return options


def build(options: Mapping[str, Any]) -> Setup:
    setup = _checked(options)
    speaker = _speakers(options)
    model = None if options["model"] is None else speaker(options["model"])
    first: Any = options["model"] if options["executor"] is None else options["executor"]
    workers: list[Worker] = [
        ModelWorker(speaker(each)) if is_chat_model(each) else Executor(each)
        for each in [first, *listed(options["fallbacks"])]
    ]
    judge, critic = (speaker(options[role]) if _names_model(options[role]) else model for role in ("judge", "critic"))
    critic = critic or judge
    ledger = options["ledger"] if isinstance(options["ledger"], Ledger) else Ledger(options["ledger"])
    criticism = setup.criticism if critic else "never"
    return dataclasses.replace(
        setup, model=model, workers=workers, judge=judge, critic=critic, criticism=criticism, ledger=ledger
    )


def _checked(options: Mapping[str, Any]) -> Setup:
    """A setup that lacks only its models and its ledger."""
    _check_workers(options)
    tools, prompts, policy = named_tools(listed(options["tools"])), Prompts(options["prompts"]), options["policy"]
    if not isinstance(policy, Policy):
        raise UsageError(f"policy= takes a Policy, such as Policy(allowed_tools=[...]), not {policy!r}.")
    if not isinstance(instructions := options["instructions"] or "", str):
        raise UsageError(f"instructions= takes text, not {instructions!r}.")
    checks = as_checks(options["checks"])
    if options["style"] is not None:
        style = styles.style(options["style"])
        instructions, checks = f"{instructions}\n\n{prompts.render(style.template)}", [*style.checks, *checks]
    if not isinstance(options["seed"], int | None):
        raise UsageError(f"seed= takes a whole number, not {options['seed']!r}.")
    reflection = one_of("reflection", options["reflection"], (True, False))
    judging = _mode(options, "judge", "on_pass")
    output, schema, output_type = _output(options["output"])
    return Setup(
        name=str(as_label("name", options["name"])),
        model=None,
        workers=(),
        ledger=Ledger(),
        prompts=prompts,
        tools=tools,
        checks=checks,
        criteria=as_criteria(options["criteria"]),
        instructions=well_formed(instructions.strip()),
        output=output,
        output_schema=schema,
        output_type=output_type,
        plan=_plan(options, tools, policy),
        judging=judging,
        criticism=_mode(options, "critic", "on_failure") if reflection else "never",
        threshold=as_threshold(options["threshold"]),
        strategy=_strategy(options),
        limits=options["limits"],
        policy=policy,
        learn=one_of("learn", options["learn"], (True, False)),
        reflection=reflection,
        on_give_up=one_of("on_give_up", options["on_give_up"], ("best", "raise", "ask")),
        has_checkpointer=options["checkpointer"] is not None,
        good_endings=_good_endings(options["good_endings"]),
        seed=options["seed"],
        observers=_observers(options["metrics"], options["name"]),
    )


def _good_endings(given: Any) -> list[str]:
    names = listed(given)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise UsageError(f'good_endings= takes the names of finish reasons, such as ["done"], not {given!r}.')
    return [name.strip() for name in names]


def _check_workers(options: Mapping[str, Any]) -> None:
    model, executor = options["model"], options["executor"]
    if model is None and executor is None:
        raise UsageError(f"An agent without executor= {_NEEDS_MODEL}")
    if model is not None and not is_chat_model(model):
        raise UsageError(
            f'A model is "openai:NAME", "local" or a LangChain chat model, not a {type(model).__name__}. '
            "Your own function or graph goes in executor=."
        )
    for worker in [*([] if executor is None else [executor]), *listed(options["fallbacks"])]:
        if not (isinstance(worker, str | Runnable) or callable(worker)):
            raise UsageError(
                f"An executor or a fallback is a model, a function, a Runnable or a graph, not {worker!r}. "
                "For another Agent, give its graph."
            )
    if executor is not None and listed(options["tools"]):
        raise UsageError("An executor does its own work, so tools= would go unused. Give the tools to the executor.")


def _names_model(value: Any) -> bool:
    return not isinstance(value, bool | None) and value not in ("auto", "always")


def _speakers(options: Mapping[str, Any]) -> Callable[[Any], Model]:
    """Roles that name the same model share its client, and what was learned about its server."""
    made: dict[object, Model] = {}

    def speaker(spec: Any) -> Model:
        key = spec if isinstance(spec, str) else id(spec)
        if key not in made:
            address = options["addresses"].get(provider_of(spec), {})
            made[key] = describe_model(resolve_model(spec, **address) if isinstance(spec, str) else spec)
        return made[key]

    return speaker


def _mode(options: Mapping[str, Any], role: str, when_named: str) -> Any:
    value = options[role]
    if value is None or value is False or value == "auto":
        return "never" if value is False else "auto"
    if _names_model(value) and not is_chat_model(value):
        raise UsageError(f'{role}= takes a model, "always", True or False, not {value!r}. Functions go in checks=.')
    if not _names_model(value) and options["model"] is None and not _names_model(options["judge"]):
        raise UsageError(f"{role}={value!r} {_NEEDS_MODEL}")
    return "always" if value == "always" else when_named


def _strategy(options: Mapping[str, Any]) -> str | None:
    strategy = one_of("strategy", options["strategy"], (None, *map(str, ANSWER_STRATEGIES), "learned"))
    if strategy == "reassign" and not listed(options["fallbacks"]):
        raise UsageError('strategy="reassign" needs somebody to take over. Give fallbacks=[a_stronger_model].')
    if strategy == "critique" and options["critic"] is False:
        raise UsageError('strategy="critique" needs the critic. Leave out critic=False.')
    if strategy == "critique" and not any(_names_model(options[role]) for role in ("model", "judge", "critic")):
        raise UsageError(f'strategy="critique" {_NEEDS_MODEL}')
    return None if strategy is None else str(strategy)


def _plan(options: Mapping[str, Any], tools: Mapping[str, Any], policy: Policy) -> Plan | bool:
    plan = Plan(options["plan"]) if isinstance(options["plan"], list | tuple) else options["plan"]
    if not isinstance(plan, Plan):
        one_of("plan", plan, ("auto", True, False))
    if options["executor"] is not None and plan not in ("auto", False):
        raise UsageError("An executor does its own planning. Leave out plan= or executor=.")
    if plan is False and tools:
        raise UsageError('Tools are called by the steps of a plan. Leave plan= at "auto", or give a Plan.')
    if not isinstance(plan, Plan):
        return plan is True or bool(tools)
    validate(plan, tools)
    if barred := [step.tool for step in plan.steps if step.tool and not policy.allows(step.tool)]:
        raise UsageError(f"The plan uses the tool {barred[0]!r}, which the policy does not allow. Change one of them.")
    return plan


def _output(kind: Any) -> tuple[TypeAdapter[Any] | None, dict[str, Any] | None, str]:
    if kind is None or kind is str:
        return None, None, ""
    try:
        if isinstance(kind, str | Mapping):
            raise TypeError("it is no type")
        adapter = TypeAdapter(kind)
        schema = adapter.json_schema()
    except Exception as error:
        raise UsageError(
            f"output= takes a pydantic model or another type with a JSON schema, not {kind!r} "
            f"({str(error).splitlines()[0]}). For a JSON Schema, use checks.json_schema."
        ) from error
    OUTPUT_TYPES[name := repr(kind)] = adapter
    return adapter, schema, name


def _observers(metrics: Any, name: str) -> list[Callable[[Any], None]]:
    if metrics is None or metrics is False:
        return []
    from reflectory.metrics import observer

    return [observer(metrics, name)]
