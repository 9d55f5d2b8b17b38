"""What the server takes, and how it says no."""

import re

LARGEST_BODY = 2**20
LONGEST_LIST = 256
LONGEST_QUEUE = 1024
SECONDS_FOR_A_BODY = 30
SECONDS_FOR_A_CLIENT = 15
"""To read a reply, and to send a request's headers."""


class RefusalError(Exception):
    """A request that gets an error in OpenAI's form, with this HTTP `status`."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def content(self) -> dict[str, object]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        # The library's messages name the options of `ask`, which here are the fields of a request.
        message = re.sub(r"(?<!\S)--(question|task|top|abstain)\b", r"`\1`", str(self))
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}
