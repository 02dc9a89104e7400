"""From an agent's options to its `Setup`. What can be refused is refused before a model is loaded or a file is made."""

from collections.abc import Callable, Mapping
from typing import Any

from reflectory.checks import styles
from reflectory.ledger import Ledger
from reflectory.models import provider_of, resolve_model
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.llm import prices
from reflectory.nodes.llm.abilities import describe_model, is_chat_model
from reflectory.nodes.llm.labels import label_checks, labels_of
from reflectory.nodes.plans.plan import Plan
from reflectory.nodes.runtime.model import Model
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.values import well_formed
from reflectory.nodes.workers.executor import Executor
from reflectory.nodes.workers.model import ModelWorker
from reflectory.options import bounds
from reflectory.options.model import Options, names_model
from reflectory.prompts import Prompts

AUDIT = 0.05


def build(options: Options) -> Setup:
    """An option that needs no building goes to the field of the same name."""
    prompts, instructions, checks = Prompts(options.prompts), options.instructions, options.checks
    if options.style is not None:
        style = styles.style(options.style)
        instructions, checks = f"{instructions}\n\n{prompts.render(style.template)}", [*style.checks, *checks]
    output, schema, output_type = options.typed
    observers = _observers(options.metrics, options.name)

    load = _loader(options.addresses)
    model = None if options.model is None else load(options.model)
    first = options.model if options.executor is None else options.executor
    workers = [ModelWorker(load(one)) if is_chat_model(one) else Executor(one) for one in [first, *options.fallbacks]]
    judge, critic = (load(role) if names_model(role) else model for role in (options.judge, options.critic))
    critic = critic or judge
    built = {
        "model": model,
        "workers": workers,
        "prices": prices.table(options.prices, [*(worker.model for worker in workers), judge, critic]),
        "ledger": options.ledger if isinstance(options.ledger, Ledger) else Ledger(options.ledger),
        "prompts": prompts,
        "checks": checks,
        "instructions": well_formed(instructions.strip()),
        "output": output,
        "output_schema": schema,
        "output_type": output_type,
        "reads_documents": bool(form_of(output)) and not labels_of(output, *label_checks(checks)).closed,
        "plan": options.plan if isinstance(options.plan, Plan) else options.plan is True or bool(options.tools),
        "plans_in_json": options.plan is True or prompts.replaces("planner", "plan"),
        "max_error": bounds.on_the_answer(options.max_error),
        "field_bounds": options.field_bounds,
        "call_bounds": options.call_bounds,
        "audit": options.audit if options.audit is not None else AUDIT if options.max_error else 0.0,
        "judge": judge,
        "judging": _mode(options.judge, "on_pass"),
        "critic": critic,
        "criticism": _mode(options.critic, "on_failure") if critic and options.reflection else "never",
        "has_checkpointer": options.checkpointer is not None,
        "observers": observers,
    }
    setup = Setup(**{name: value for name, value in options if name in Setup.__annotations__} | built)
    if setup.limits.dollars:
        prices.require(setup)
    if observers:
        from reflectory.metrics import watch_verdicts

        watch_verdicts(options.metrics, setup)
    return setup


def _loader(addresses: Mapping[str, Any]) -> Callable[[Any], Model]:
    """Roles that name the same model share its client, and what was learned about its server."""
    made: dict[object, Model] = {}

    def load(spec: Any) -> Model:
        key = spec if isinstance(spec, str) else id(spec)
        if key not in made:
            address = addresses.get(provider_of(spec), {})
            made[key] = describe_model(resolve_model(spec, **address) if isinstance(spec, str) else spec)
        return made[key]

    return load


def _mode(reviewer: Any, when_named: str) -> Any:
    if reviewer is False:
        return "never"
    return reviewer if reviewer in ("auto", "always") else when_named


def _observers(metrics: Any, name: str) -> list[Callable[[Any], None]]:
    if metrics is None or metrics is False:
        return []
    from reflectory.metrics import observer

    return [observer(metrics, name)]
