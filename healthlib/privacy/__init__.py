"""What may leave a table. No value of a personal or secret column does, and its counts still do.

`names` and `shapes` recognise such data, and `figures` takes it out of what was measured. This package imports nothing
else of healthlib, so that every error can pass through it.
"""

from healthlib.privacy.figures import MARK, REVEALING, Policy, is_withheld, refusal
from healthlib.privacy.shapes import has_password, is_personal, redacted

__all__ = ["MARK", "REVEALING", "Policy", "has_password", "is_personal", "is_withheld", "redacted", "refusal"]
