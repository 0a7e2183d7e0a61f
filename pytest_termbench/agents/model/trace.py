"""The account of an attempt, as it grows. Unlike the history, it is never shortened."""

from collections.abc import Callable

from pydantic import JsonValue

from pytest_termbench.agents.model.endpoint import Traffic
from pytest_termbench.agents.model.notices import noticed
from pytest_termbench.agents.model.reply import Reply
from pytest_termbench.values.attempt import Attempt, Call, Step, Usage, Verdict
from pytest_termbench.values.base import encodable
from pytest_termbench.values.scenario import Mode


class Trace:
    """`log` is given each event as it happens, so that a long attempt can be followed."""

    def __init__(self, mode: Mode, system: str, prompt: str, log: Callable[[str], None] | None) -> None:
        self.traffic = Traffic()
        self.replies: list[Reply] = []
        self._mode = mode
        self._steps = [Step(source="system", text=system), Step(source="user", text=prompt)]
        self._slips: dict[str, None] = {}
        self._log = log

    def slip(self, *slips: str) -> None:
        self._slips |= dict.fromkeys(slips)

    def adjust(self, adjustment: str) -> None:
        self.traffic.adjustments.add(adjustment)

    def replied(self, reply: Reply) -> None:
        self.replies.append(reply)
        self._steps.append(
            Step(
                source="agent",
                text=reply.text,
                reasoning=reply.reasoning,
                usage=reply.usage,
                seconds=round(reply.seconds, 3),
                cut_off=reply.cut_off,
            )
        )
        self.note(f"--- reply {len(self.replies)} ({reply.seconds:.1f} s)\n{reply.text}")

    def called(self, call: Call) -> None:
        step = self._steps[-1]
        self._steps[-1] = step.model_copy(update={"calls": (*step.calls, call)})
        ending = "not run" if call.command is None else "timed out" if call.timed_out else f"exit {call.exit_code}"
        self.note("\n".join(filter(None, [call.stdout.rstrip(), call.stderr.rstrip(), f"[{ending}]"])))

    def nudged(self, text: str) -> None:
        self._steps.append(Step(source="user", text=text))
        self.note(f"--- {text}")

    def note(self, text: str) -> None:
        if self._log:
            self._log(encodable(text).rstrip() + "\n")

    def attempt(self, stop_reason: str, verdict: Verdict | None = None) -> Attempt:
        self.note(f"--- stopped: {stop_reason}")
        request = self.traffic.last
        return Attempt(
            steps=tuple(self._steps),
            verdict=verdict,
            stop_reason=stop_reason,
            style="script" if self._mode == "oneshot" else "shell",
            usage=Usage.total(reply.usage for reply in self.replies),
            slips=tuple(self._slips),
            adjustments=tuple(
                sorted(self.traffic.adjustments | (noticed(request, self.replies) if request else set()))
            ),
            sampling=dict(request.sampling) if request else {},
            details=self._details(),
        )

    def _details(self) -> dict[str, JsonValue]:
        details: dict[str, JsonValue] = {
            "model_returned": ", ".join(sorted({reply.model for reply in self.replies if reply.model})),
            "provider": ", ".join(sorted({reply.provider for reply in self.replies if reply.provider})),
            "retries": self.traffic.retries,
            "calls_in_text": sum(reply.call_in_text for reply in self.replies if self._mode == "multiround"),
        }
        reasoned = any(reply.reasoned for reply in self.replies)
        return {"reasoning": reasoned} | {name: value for name, value in details.items() if value}
