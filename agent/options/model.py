"""An agent's options: what each one takes, its default, and which cannot go together."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Self

from langchain_core.runnables import Runnable
from pydantic import AfterValidator, BaseModel, BeforeValidator, InstanceOf, StrictStr, ValidationError, model_validator

from reflectory.checks import evaluator, is_evaluator
from reflectory.ledger.errors import UsageError
from reflectory.ledger.trust.claims import ANSWER
from reflectory.models import HostModel, addresses
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.attempts.strategies import ANSWER_STRATEGIES
from reflectory.nodes.checks.protocol import Check, check
from reflectory.nodes.llm.abilities import is_chat_model
from reflectory.nodes.options import validation
from reflectory.nodes.options.limits import Limits
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.options.validation import LISTED, only, takes
from reflectory.nodes.plans.plan import Plan, validate
from reflectory.nodes.tools.call import UNHELD
from reflectory.nodes.tools.read_only import is_read_only
from reflectory.nodes.workers.executor import Executor
from reflectory.options import bounds
from reflectory.options.output import OutputType, output_type_of
from reflectory.options.tools import approval_rules, as_guards, named_tools

_NEEDS_MODEL = 'needs a model. Give one first, as in Agent("openai:NAME", ...) or Agent("local", ...).'
_STRATEGIES = (*map(str, ANSWER_STRATEGIES), "learned")

_Model = Annotated[
    Any,
    AfterValidator(only(is_chat_model)),
    takes('"PROVIDER:NAME", "local" or a LangChain chat model', "Your own function or graph goes in executor=."),
]
_Worker = Annotated[Any, AfterValidator(only(lambda value: isinstance(value, str | Runnable) or callable(value)))]
_WORKER = takes("a model, a function, a Runnable or a graph", "For another Agent, give its graph.")
_Reviewer = Annotated[
    Any,
    AfterValidator(only(lambda value: isinstance(value, bool) or is_chat_model(value))),
    takes('a model, "always", True or False', "Functions go in checks=."),
]
_Plan = Annotated[
    Any,
    BeforeValidator(lambda value: Plan(value) if isinstance(value, list | tuple) else value),
    AfterValidator(only(lambda value: isinstance(value, Plan | bool) or value == "auto")),
    takes('a Plan, "auto", True or False'),
]
_Strategy = Annotated[StrictStr, AfterValidator(only(_STRATEGIES.__contains__)), takes(f"one of {_STRATEGIES}")]


def as_checks(given: Any) -> list[Check]:
    return [evaluator(fn) if is_evaluator(fn) else check(fn) for fn in validation.listed(given)]


def names_model(value: Any) -> bool:
    return not isinstance(value, bool | None) and value not in ("auto", "always")


class Options(BaseModel, frozen=True):
    """`Agent` describes them. One whose type is a bare `Any` is checked by what opens it."""

    model: _Model = None
    executor: Annotated[_Worker, _WORKER] = None
    fallbacks: Annotated[list[_Worker], LISTED, _WORKER] = []
    judge: _Reviewer = "auto"
    critic: _Reviewer = "auto"
    good_endings: Annotated[validation.Texts, AfterValidator(lambda names: [name.strip() for name in names])] = []
    tools: Annotated[Any, LISTED, AfterValidator(named_tools)] = {}
    guards: Annotated[Any, AfterValidator(as_guards)] = []
    approve: Annotated[Any, AfterValidator(approval_rules)] = {}
    plan: _Plan = "auto"
    checks: Annotated[Any, AfterValidator(as_checks)] = []
    criteria: validation.Criteria = []
    threshold: validation.Fraction = 0.8
    max_error: validation.ErrorRates | None = None
    audit: validation.Fraction | None = None
    strategy: _Strategy | None = None
    name: validation.Label = "agent"
    instructions: Annotated[StrictStr, BeforeValidator(lambda text: text or ""), takes("text")] = ""
    style: validation.Style | None = None
    learn: validation.Switch = True
    reflection: validation.Switch = True
    on_give_up: validation.OnGiveUp = "best"
    limits: Limits
    policy: Annotated[InstanceOf[Policy], takes("a Policy, such as Policy(allowed_tools=[...])")]
    seed: Annotated[InstanceOf[int], takes("a whole number")] | None = None
    output: Any = None
    prompts: Any = None
    prices: Any = None
    ledger: Any = None
    checkpointer: Any = None
    metrics: Any = None
    hosted: bool = False
    """The model and the tools are those of `create_agent`."""
    addresses: dict[str, Any] = {}
    """`base_url` and `api_key`, by the provider that they are meant for."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        """Arguments, then settings, then defaults. None stands for "not given"."""
        given, stored = ({k: v for k, v in source.items() if v is not None} for source in (arguments, settings))
        stored["policy"] = Policy(**stored.get("policy", {}))
        given["hosted"] = isinstance(given.get("model"), HostModel)
        limits = Limits(**stored.get("limits", {})).overridden_by(given.get("limits"))
        try:
            options = cls.model_validate(stored | given | {"limits": limits})
        except ValidationError as error:
            validation.refuse(error, lambda name: f"{name}=" if name in given else f"{name} in the settings")
        roles = [options.model, options.executor, options.judge, options.critic, *options.fallbacks]
        return options.model_copy(update={"addresses": addresses(roles, given, stored)})

    @functools.cached_property
    def typed(self) -> OutputType:
        return output_type_of(self.output)

    @property
    def field_bounds(self) -> dict[str, float]:
        if not isinstance(self.max_error, Mapping):
            return {}
        return bounds.on_fields(self.max_error, form_of(self.typed.adapter), self._every_tool)

    @property
    def call_bounds(self) -> dict[str, float]:
        """A key that a dict may have could also be a tool that only the middleware will see, so it bounds both."""
        form, fields = form_of(self.typed.adapter), self.field_bounds
        declared = [key for key in fields if form and key.partition(".")[0] in form.names]
        return bounds.on_calls(self.max_error, declared if self.hosted else fields)

    @property
    def _executors(self) -> list[Any]:
        return [each for each in (self.executor, *self.fallbacks) if each is not None and not is_chat_model(each)]

    @property
    def _every_tool(self) -> dict[str, Any]:
        every = [self.tools, *(Executor(each).tools for each in self._executors)]
        return {name: tool for tools in every for name, tool in tools.items()}

    @model_validator(mode="after")
    def _somebody_does_each_job(self) -> Self:
        if self.model is None and self.executor is None:
            raise UsageError(f"An agent without executor= {_NEEDS_MODEL}")
        has_reviewer = self.model is not None or names_model(self.judge)
        for role, value in (("judge", self.judge), ("critic", self.critic if self.reflection else False)):
            if value in (True, "always") and not has_reviewer:
                raise UsageError(f"{role}={value!r} {_NEEDS_MODEL}")
        if self.strategy == "reassign" and not self.fallbacks:
            raise UsageError('strategy="reassign" needs somebody to take over. Give fallbacks=[a_stronger_model].')
        if self.strategy == "critique" and self.critic is False:
            raise UsageError('strategy="critique" needs the critic. Leave out critic=False.')
        if self.strategy == "critique" and not (has_reviewer or names_model(self.critic)):
            raise UsageError(f'strategy="critique" {_NEEDS_MODEL}')
        return self

    @model_validator(mode="after")
    def _the_tools_can_be_called(self) -> Self:
        if self.executor is not None and self.tools:
            raise UsageError("An executor does its own work, so tools= is unused. Give the tools to the executor.")
        if self.executor is not None and self.plan not in ("auto", False):
            raise UsageError("An executor does its own planning. Leave out plan= or executor=.")
        if self.plan is False and self.tools:
            raise UsageError('Tools are called by the steps of a plan. Leave plan= at "auto", or give a Plan.')
        if isinstance(self.plan, Plan):
            validate(self.plan, self.tools)
            if barred := [step.tool for step in self.plan.steps if step.tool and not self.policy.allows(step.tool)]:
                raise UsageError(f"The plan uses the tool {barred[0]!r}, which the policy does not allow. Change one.")
        return self

    @model_validator(mode="after")
    def _each_gate_can_hold(self) -> Self:
        own_code = self.executor is not None or not all(map(is_chat_model, self.fallbacks))
        if own_code and (gate := "guards" if self.guards else "approve" if self.approve else ""):
            instead = "ReflectionMiddleware(guards=...)" if self.guards else "HumanInTheLoopMiddleware"
            raise UsageError(
                f"An executor makes its own calls, so {gate}= could not stop one. Give the tools to the Agent, "
                f"or give create_agent a {instead}."
            )
        guarded = [name for guard in self.guards for name in guard._tools if self.tools]
        for option, names in (("approve=", self.approve), ("A guard", guarded)):
            if unknown := [name for name in names if name not in self.tools]:
                raise UsageError(
                    f"{option} names the unknown tool {unknown[0]!r}. Tools: {', '.join(self.tools) or 'none'}."
                )
        return self

    @model_validator(mode="after")
    def _the_bound_can_hold(self) -> Self:
        acting = [name for name, tool in self._every_tool.items() if not is_read_only(tool)]
        if self._executors and self.call_bounds and acting:
            raise UsageError(UNHELD.format(acting[0]))
        if not self.hosted:  # The middleware's tools are those of create_agent, and it sees them later.
            has_answer = bool(bounds.on_the_answer(self.max_error) or self.field_bounds)
            bounds.require_matches(self.call_bounds, self.tools, form_of(self.typed.adapter), has_answer=has_answer)
        if isinstance(self.max_error, Mapping) and ANSWER in self.max_error.keys() & self.tools.keys():
            raise UsageError(f"In max_error, {ANSWER!r} stands for the agent's answer. Give that tool another name.")
        return self
