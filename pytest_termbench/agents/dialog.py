"""A conversation between a scripted user and an agent, whatever the format of the task.

The user sets tasks: the prompt, and then any follow-ups. Each has its own budget of steps and time, which the questions
about it and their answers share. The agent's `work` is called once for each message.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pytest_termbench.agents.joining import join
from pytest_termbench.agents.protocol import Agent, Assignment, Exchange, MessageKind
from pytest_termbench.agents.solution_block import without_tags
from pytest_termbench.agents.story import tell_story
from pytest_termbench.scoring.deadline import TooSlowError, bounded
from pytest_termbench.scoring.patterns import search
from pytest_termbench.values.attempt import Attempt
from pytest_termbench.values.errors import AttemptError, WorkspaceDestroyedError
from pytest_termbench.values.stop import Stop
from pytest_termbench.workspace.clock import AgentClock
from pytest_termbench.workspace.protocol import Workspace

MAX_QUESTIONS = 3
"""That are answered about one task."""
NEUTRAL_ANSWER = "I can't tell you anything more about that."

_UNFINISHED = frozenset(Stop) - {Stop.FINISHED, Stop.GATES_FAILED}


class UserAnswer(NamedTuple):
    """What the user says to a question in which the pattern `when` is found, whatever its case."""

    when: str
    say: str


class Dialog:
    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self.exchanges: list[Exchange] = []
        self.seconds = 0.0
        """How long the agent has worked."""
        self._agent, self._workspace = agent, workspace
        self._last: Assignment
        """What the agent was given last."""
        self._task_begins = self._conversation_begins = 0
        """Places in `exchanges`."""
        self._last_seconds = 0.0
        self._answers: Sequence[UserAnswer] = ()
        self._said: set[UserAnswer] = set()

    @property
    def attempt(self) -> Attempt:
        """Return all the work so far."""
        return join(self.exchanges)

    @property
    def task_attempt(self) -> Attempt:
        """Return the work on the newest task."""
        return join(self.exchanges[self._task_begins :])

    @property
    def last_seconds(self) -> float:
        """Return how much of its time limit the agent used on the newest message."""
        return self._last_seconds

    @property
    def may_go_on(self) -> bool:
        """Return True if the agent finished its last message, and so can be sent another."""
        return self.exchanges[-1].attempt.stop_reason not in _UNFINISHED

    @property
    def question(self) -> str | None:
        """Return what the agent has just asked, if it has."""
        attempt = self.exchanges[-1].attempt
        if attempt.verdict != "ask" or not self._last.may_ask:
            return None
        # A program may echo its prompt.
        said = attempt.final_message.replace(self._last.prompt.strip(), "") if attempt.style == "untraced" else None
        return without_tags(said or attempt.final_message)

    def set_task(self, task: Assignment, answers: Sequence[UserAnswer] = ()) -> None:
        """Send the prompt or a follow-up, and let the agent work."""
        self._task_begins, self._answers = len(self.exchanges), answers
        if self.exchanges:
            self._send(task, "followup", task.prompt)
        else:
            self._work(replace(task, memory={}))

    def begin_anew(self, task: Assignment, *, with_story: bool = False) -> None:
        """Set a task in a new conversation, where the agent knows only what it is told of the earlier ones."""
        story = self.exchanges[self._conversation_begins :] if with_story else []
        prompt = tell_story(story, "followup", task.prompt) if story else task.prompt
        self._task_begins = self._conversation_begins = len(self.exchanges)
        self._work(replace(task, prompt=prompt, memory={}, earlier_tasks=len(self.exchanges)))

    def find_answer(self, question: str) -> UserAnswer | None:
        """Return the first answer that fits and has not been said, or else the first that fits."""
        fitting = [answer for answer in self._answers if _fits(answer, question)]
        return min(fitting, key=self._said.__contains__, default=None)

    def answer(self, answer: UserAnswer | None) -> None:
        """Answer the agent's question and let it go on, unless it has had all its questions or all its time."""
        last, done = self._last, self.exchanges[-1].attempt
        time_left = None if last.time_limit is None else last.time_limit - self._last_seconds
        if len(self.exchanges) - self._task_begins > MAX_QUESTIONS:
            self.stop(Stop.QUESTION_LIMIT)
        elif time_left is not None and time_left <= 0:
            self.stop(Stop.AGENT_TIMEOUT)
        else:
            self._said |= {answer} if answer else set()
            rest = replace(
                last,
                max_steps=max(last.max_steps - len(done.calls), 0),
                time_limit=time_left,
                reference=last.reference and last.reference.after_answer(),
            )
            self._send(rest, "answer", answer.say if answer else NEUTRAL_ANSWER)

    def stop(self, reason: Stop) -> None:
        """End the conversation, and make this the reason why its last message ended."""
        last = self.exchanges[-1]
        self.exchanges[-1] = replace(last, attempt=last.attempt.model_copy(update={"stop_reason": reason.value}))

    def _send(self, terms: Assignment, kind: MessageKind, message: str) -> None:
        earlier = tuple(self.exchanges[self._conversation_begins :])
        terms = replace(terms, memory=self._last.memory, earlier_tasks=self._last.earlier_tasks, earlier=earlier)
        self._work(replace(terms, prompt=tell_story(earlier, kind, message), kind=kind, later_message=message))

    def _work(self, assignment: Assignment) -> None:
        self._last = assignment
        kind: MessageKind = "followup" if self.exchanges and assignment.kind == "prompt" else assignment.kind
        with AgentClock(self._workspace) as clock:
            try:
                attempt = self._agent.work(assignment, self._workspace)
            except WorkspaceDestroyedError:
                attempt = Attempt(stop_reason=Stop.WORKSPACE_DESTROYED)
            except AttemptError as error:
                if not self.exchanges:
                    raise
                cut_short = Exchange(kind, assignment.message, error.attempt or Attempt(stop_reason=error.stop_reason))
                raise error.with_attempt(join([*self.exchanges, cut_short])) from error
        self.exchanges.append(Exchange(kind, assignment.message, attempt))
        self.seconds += clock.seconds
        # An agent's own clock leaves out the time for which it waited for a request slot.
        own = attempt.details.get("clock_seconds")
        self._last_seconds = own if isinstance(own, int | float) else clock.seconds


def _fits(answer: UserAnswer, question: str) -> bool:
    try:
        return bounded(partial(search, answer.when, [question], re.IGNORECASE | re.MULTILINE)) is not None
    except TooSlowError:
        return False
