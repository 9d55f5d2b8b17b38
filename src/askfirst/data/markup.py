"""HTML, read as the text that a person would see."""

import re
from collections.abc import Iterable
from dataclasses import replace

from askfirst.data.example import Example

_BLOCKS = r"!doctype|html|head|body|meta|style|div|p|br|table|t[dr]|center|blockquote|h[1-6]|[ou]l|li|span|font"
_TAG = re.compile(rf"</?({_BLOCKS}|b|i|a|strong|img)([\s/][^<>]*)?>", re.IGNORECASE)
# Mail has a block at the start of a line, or words that run into one, as in "Hello,<br>".
_LAID_OUT = re.compile(rf"(^|[\w,.!?>])<({_BLOCKS})([\s/][^<>]*)?>", re.IGNORECASE | re.MULTILINE)
_PLAIN_ENDS = re.compile(r"^[^<]*\n(?=<)|(?<=>)\n[^<>]*$")
_HIDDEN = '[hidden], [style*="display:none" i], [style*="display: none" i]'


def visible_text(text: str) -> str:
    """What an HTML document or a fragment of mail shows, a line for each block. Any other text stays as it is."""
    if "<" not in text or not _is_html(text.strip()):
        return text
    import turbohtml

    # A subject before the markup, or a signature after it, keeps its own lines.
    page = turbohtml.parse(_PLAIN_ENDS.sub(_as_lines, text))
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


def _as_lines(plain: re.Match[str]) -> str:
    return "<div>" + plain[0].replace("\n", "<br>") + "</div>"


def _is_html(text: str) -> bool:
    """Whether the text is laid out in markup, perhaps with a subject or a signature, and is not talk about markup."""
    is_quoted = text.startswith(("`", "user: ", "assistant: ")) or "```" in text
    # A sentence about a tag leads up to it, or goes on after it on the same line.
    before, after = text.partition("<")[0], text.rpartition(">")[2]
    is_talk = before.rstrip("\n").endswith((" ", ":")) or after.startswith(" ") or re.search(r"\w </\w+>$", text)
    return not (is_quoted or is_talk) and len(_TAG.findall(text)) > 1 and bool(_LAID_OUT.search(text))
