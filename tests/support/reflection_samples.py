"""Replies, checks and tools for the tests of reflection."""

from reflectory import Plan, Step


def grades(*scores, reason="the reason", **more):
    """A judge's reply, with one score for each criterion."""
    return {"grades": {f"c{n}": {"reason": reason, "score": score} for n, score in enumerate(scores, 1)}, **more}


def critique(analysis="It guessed.", *suggestions, **more):
    return {"analysis": analysis, "suggestions": list(suggestions), **more}


def planned(*steps, **more):
    """A planner's reply. A step is (tool, args), and they are numbered from s1."""
    return {"steps": [{"id": f"s{n}", "tool": tool, "args": args} for n, (tool, args) in enumerate(steps, 1)], **more}


def calls_of(tool, count=1, **fields):
    """A plan that calls a tool with `n` from 0."""
    return Plan([Step(id=f"s{n + 1}", tool=tool, args={"n": n}, **fields) for n in range(count)])


def anything(output):
    return True


def is_good(output):
    assert output == "good", "Say good, in lower case."


def failing(*errors):
    """A tool, `fetch`, that raises these in turn and then works. `fetch.calls` has its arguments."""

    def fetch(n: int = 0) -> str:
        fetch.calls.append(n)
        if len(fetch.calls) <= len(errors) and errors[len(fetch.calls) - 1]:
            raise errors[len(fetch.calls) - 1]
        return f"page {n}"

    fetch.calls = []
    return fetch


def strategies(result):
    return [attempt.strategy for attempt in result.attempts]


def kinds(holder):
    return [issue.kind for issue in holder.issues]
