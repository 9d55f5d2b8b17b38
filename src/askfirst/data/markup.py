"""HTML, read as the text that a person would see."""

import re
from collections.abc import Iterable
from dataclasses import replace

from askfirst.data.example import Example

# A file's export may cut a long document short, so its start alone decides.
_DOCUMENT = re.compile(r"(<\?xml[^>]*>\s*)?<(!doctype html|html|head)\b[^<>]*>\s*<", re.IGNORECASE)
_OPENING = r"html|body|meta|style|div|p|br|span|font|table|center|blockquote|h[1-6]|[ou]l|b|strong|img"
# A sentence about a tag goes on after a space, as in "<div> is not closed by </div>".
_FRAGMENT = re.compile(rf"(?i:<!--|<({_OPENING})([\s/][^<>]*)?>)(?! [a-z])")
# Mail may begin with bare words that run into a line break, as in "Hello,<br>". A chat's turns and code may not.
_GREETING = re.compile(r"(?!user: |assistant: )[^<`\n]*(\w|(?P<stop>[,.!?]))<(br|div|p)[\s/>]", re.IGNORECASE)
_HIDDEN = '[hidden], [style*="display:none" i], [style*="display: none" i]'


def visible_text(text: str) -> str:
    """What an HTML document or a fragment of mail shows, a line for each block. Any other text stays as it is."""
    if "<" not in text or not _is_html(text.strip()):
        return text
    import turbohtml

    page = turbohtml.parse(text)
    for element in page.select(_HIDDEN):
        element.extract()
    # Mail is laid out in tables, whose cells would be run together and padded to the widest.
    for element in page.select("table, thead, tbody, tfoot, tr, td, th"):
        element.tag = "div"
    lines = (" ".join(line.split()) for line in page.to_text().splitlines())
    shown = "\n".join(filter(None, lines))
    # A page that shows markup has it quoted, so that a second reading changes nothing.
    return f"`{shown}`" if _is_html(shown) else shown


def with_visible_text(examples: Iterable[Example]) -> tuple[Example, ...]:
    return tuple(replace(one, context=visible_text(one.context)) if "<" in one.context else one for one in examples)


def _is_html(text: str) -> bool:
    """Whether the text is markup from end to end. One that asks about markup has words before or after it."""
    tail = text.rpartition(">")[2]
    if _DOCUMENT.match(text):
        return not tail or "</html>" not in text.lower()
    if text.count("<") < 2 or (tail and not tail[0].isalnum()):
        return False
    greeting = _GREETING.match(text)
    return bool(_FRAGMENT.match(text) or (greeting and (greeting["stop"] or not tail)))
