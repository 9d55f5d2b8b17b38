"""The tenth that formats 1 and 2 held out. Their folders store no row, so it has to be worked out as it was then."""

import math
from collections.abc import Sequence

from askfirst.data.example import Example
from askfirst.data.labels import is_code, judge_labels, telling_rows


def had_labels(rows: Sequence[Example]) -> bool:
    """Whether the answers were labels by the narrower rule of that time, and so were held out label by label."""
    telling = telling_rows(rows).rows
    answers = {row.answer for row in telling}
    return (
        bool(judge_labels(rows).labels)
        and len(answers) <= 4 * math.sqrt(len(telling))
        and not any(len(answer) > 80 or is_code(answer) for answer in answers)
        and sum(len(answer.split()) for answer in answers) <= 5 * len(answers)
    )
