"""What one variant spent on one pack."""

import json
import math
from collections import Counter
from collections.abc import Sequence

from pytest_termbench.values.attempt import Usage
from pytest_termbench.values.record import Record
from pytest_termbench.values.summary import Effort


def total_effort(pack: str, variant: str, records: Sequence[Record]) -> Effort:
    phases = sorted({phase for record in records for phase in record.seconds})
    seconds = {phase: round(math.fsum(record.seconds.get(phase, 0) for record in records), 3) for phase in phases}
    replies = sum(record.replies for record in records)
    sampling = {json.dumps(record.sampling, sort_keys=True): record.sampling for record in records if record.sampling}
    # An attempt that broke off may not know its usage, which is no reason to disown that of all the others.
    counted = [record for record in records if record.status != "error" or record.usage.tokens]
    return Effort(
        pack=pack,
        variant=variant,
        usage=Usage.total(record.usage for record in counted),
        seconds=seconds,
        replies=replies,
        seconds_per_reply=seconds["model"] / replies if replies and seconds.get("model") else None,
        cut_off_rate=sum(record.cut_off_replies for record in records) / replies if replies else None,
        adjustments=dict(Counter(note for each in records for note in dict.fromkeys(each.adjustments)).most_common()),
        errors={record.stop_reason: record.error or "" for record in reversed(records) if record.status == "error"},
        sampling=tuple(sampling.values()),
        workspaces=tuple(sorted({record.workspace for record in records if record.workspace})),
        images=tuple(sorted({record.image for record in records if record.image})),
    )
