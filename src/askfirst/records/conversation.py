"""A chat's messages as a question and a context, read as a chat in a training file is."""

from collections.abc import Sequence

from askfirst.data.files.chats import Turn, transcript
from askfirst.records import History


def question_and_context(turns: Sequence[Turn], history: History) -> tuple[str | None, str]:
    """The system message is the question. Without one it is the last message, if the model was taught that way."""
    system = "\n".join(turn.text for turn in turns if turn.speaker == "system" and turn.text)
    said = [turn for turn in turns if turn.speaker != "system"]
    if not system and history.takes_any_question:
        return said[-1].text, transcript(said[:-1])
    return system or None, said[0].text if len(said) == 1 else transcript(said)
