"""Finding out whether a program has resumed. One that finds no saved conversation usually begins anew in silence."""

import json
from collections.abc import Iterator, Sequence

from pytest_termbench.agents.protocol import Exchange
from pytest_termbench.agents.relay.accounting import ApiCall, ProgramClock
from pytest_termbench.agents.relay.forward import Deliver, RelayResponse
from pytest_termbench.agents.relay.rules import RelayRules
from pytest_termbench.agents.relay.server import Relay
from pytest_termbench.agents.relay.tools import Toolbox
from pytest_termbench.providers.api import ProgramRequest
from pytest_termbench.providers.client import ModelClient
from pytest_termbench.providers.json_data import Json, dig
from pytest_termbench.values.coordinator import Coordinator


class ResumingRelay(Relay):
    """Ends a program, before its model can act, if its work begins with no sign of the `earlier` conversation."""

    def __init__(
        self,
        client: ModelClient,
        clock: ProgramClock,
        coordinator: Coordinator,
        rules: RelayRules,
        earlier: Sequence[Exchange],
    ) -> None:
        super().__init__(client, clock, coordinator, rules=rules)
        self.began_anew = False
        self._has_resumed = False
        self._signs = [json.dumps(line)[1:-1] for line in _longest_lines(earlier) if line]

    @property
    def must_end(self) -> bool:
        return self.began_anew or super().must_end

    def forward(self, call: ApiCall, request: Json | None, deliver: Deliver) -> None:
        if call.api and call.generates and request is not None and not (self._has_resumed or self.began_anew):
            read = call.api.read_request(request)
            self._has_resumed = self._shows_earlier(read)
            self.began_anew = not self._has_resumed and Toolbox(read.tools, self.enforcer.rules).has_shell
        if self.began_anew:
            deliver(RelayResponse.error(403, "the conversation was not resumed", final=True))
        else:
            super().forward(call, request, deliver)

    def _shows_earlier(self, request: ProgramRequest) -> bool:
        said = json.dumps([each for each in request.messages if dig(each, "role") not in ("system", "developer")])
        return bool(request.history) or any(sign in said for sign in self._signs)


def _longest_lines(earlier: Sequence[Exchange]) -> Iterator[str]:
    """Yield a line of each message and reply. A program may have reworded or left out the rest."""
    for exchange in earlier:
        for text in (exchange.message, exchange.attempt.final_message):
            yield max(map(str.strip, text.splitlines()), key=len, default="")
