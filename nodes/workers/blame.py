"""Which of the model calls that the user's own code made spoil its answer.

That code may parse a reply, set it in a template or join several, so only their words can tell. It may also cut one
short on purpose, to route or to screen, or ask again after a bad one, and neither does harm.
"""

from collections.abc import Sequence

from reflectory.ledger.text import words
from reflectory.nodes.llm.replies import Reply


def spoiler(answer: str, calls: Sequence[Reply | BaseException], *, as_message: bool) -> Reply | None:
    """`as_message` marks a chat's answer. One that no model wrote, after a call that failed, is an apology."""
    if all(isinstance(call, Reply) and call.is_whole for call in calls):
        return None
    rest, replies = answer, [call for call in calls if isinstance(call, Reply)]
    for reply in replies:
        if reply.is_whole and (text := reply.text.strip()):
            rest = rest.replace(text, " ")
    last, left = calls[-1], words(rest)
    unbacked = left == words(answer)  # No whole reply stands in it.
    if isinstance(last, Exception) and ((unbacked and as_message) or (str(last) and str(last) in answer)):
        return Reply("", error=last)
    if isinstance(last, Reply) and unbacked and not last.is_whole and not (left and words(last.text)):
        return last
    for reply in reversed(replies):
        said = words(reply.text)
        shared = len(left & said)
        if reply.is_whole:
            left -= said
        elif 2 * shared > len(left) or (shared > 1 and 2 * shared >= len(said)):
            return reply
    return None
