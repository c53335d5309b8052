from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    # "absent" is an optional part that is not installed; "warning" works now, but may not; "FAILED" does not work.
    state: Literal["ok", "absent", "warning", "FAILED"]
    detail: str  # ends with the remedy, unless all is well
