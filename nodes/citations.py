"""What was found of an answer's statements. Paused runs store these, so fields may be added but never renamed."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import Field

from reflectory.nodes.values import Frozen


class Citation(Frozen):
    """A statement of the answer, and the passage that it rests on.

    Attributes:
        claim: The answer's words.
        quote: The source's words.
        source: The source's place in `context`, from 0. The results of tools follow.
        metadata: That of the source's `Document`. A tool's result has the `tool` too.
    """

    claim: str
    quote: str
    source: int
    metadata: dict[str, Any] = Field(default_factory=dict)

    @property
    def number(self) -> int:
        """The source's number as the model saw it, and as an answer cites it: 1 for "[1]"."""
        return self.source + 1


class Statement(Frozen):
    """One sentence or item of an answer.

    Attributes:
        text: As it is written.
        cites: The places of the sources that it cites.
        is_framing: It only leads in to the others, as a heading or a greeting does, and needs no passage.
        fault: Why the sources do not support it, or None.
        novelty: How much it says that they lack, where 2 is about one made-up fact.
        citations: Its passages, the best first.
    """

    text: str
    cites: tuple[int, ...] = ()
    is_framing: bool = False
    fault: str | None = None
    novelty: float = 0.0
    citations: list[Citation] = Field(default_factory=list)


class Grounding(Frozen):
    """An answer that `abstained` says only that the sources do not tell, and has no `statements`."""

    statements: list[Statement] = Field(default_factory=list)
    abstained: bool = False

    def with_metadata(self, metadata_of: Callable[[Citation], dict[str, Any]]) -> Self:
        def cited(statement: Statement) -> Statement:
            own = [each.model_copy(update={"metadata": metadata_of(each)}) for each in statement.citations]
            return statement.model_copy(update={"citations": own})

        return self.model_copy(update={"statements": list(map(cited, self.statements))})
