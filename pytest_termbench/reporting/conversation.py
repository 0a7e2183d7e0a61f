"""An attempt as the user's messages, each with the work on it."""

from typing import NamedTuple

from pytest_termbench.values.attempt import Attempt


class Part(NamedTuple):
    title: str
    """`prompt`, `follow-up 1` or `answer`."""
    message: str
    first_step: int
    work: Attempt


def split(attempt: Attempt, prompt: str = "") -> list[Part]:
    """Return a part for each message. An attempt that had one is its own only part."""
    if not attempt.messages:
        return [Part("prompt", prompt, 0, attempt)]
    parts, followups = [], 0
    ends = [*(message.first_step for message in attempt.messages[1:]), None]
    for message, end in zip(attempt.messages, ends, strict=True):
        followups += message.kind == "followup"
        title = f"follow-up {followups}" if message.kind == "followup" else message.kind
        ending = message.model_dump(include={"verdict", "stop_reason", "slips"})
        work = attempt.model_copy(update={"steps": attempt.steps[message.first_step : end], "messages": (), **ending})
        parts.append(Part(title, message.text, message.first_step, work))
    return parts


def step_roles(attempt: Attempt) -> dict[int, str]:
    """Say, by index, which steps are a follow-up, a question, an answer, or the end of the work on one of several."""
    roles = {}
    for part in split(attempt):
        numbered = list(enumerate(part.work.steps, part.first_step))
        users, agents = ([at for at, step in numbered if step.source == source] for source in ("user", "agent"))
        if users and part.title != "prompt":
            roles[users[0]] = part.title
        if agents and part.work.verdict == "ask":
            roles[agents[-1]] = "question"
        elif agents and part.work.verdict and attempt.messages:
            roles[agents[-1]] = f"verdict {part.work.verdict}"
    return roles
