"""Loading from the hub or its cache, for a base and for an encoder alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import RLock
from typing import TypeVar

_Loaded = TypeVar("_Loaded")

TRANSFORMERS_LOCK = RLock()
"""Held while a model is loaded or reshaped. Transformers loads by patching `tie_weights`, torch's default dtype and
more for the whole process, and two threads that overlap would each restore the other's patch."""


def cache_first(load: Callable[..., _Loaded], commit: str | None) -> _Loaded:
    """What `load` gives at a hub commit, or for a folder. The hub is asked only if the cache falls short.

    Left to themselves, the libraries list a commit's files on the hub at every load, with no timeout.
    `local_files_only` does not reach all of their calls, so the hub's client is switched off as well.
    """
    from huggingface_hub import constants

    with TRANSFORMERS_LOCK:
        if commit:
            offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
            try:
                # They report a file that the cache lacks in many ways. Any other fault comes again below.
                with suppress(Exception):
                    return load(revision=commit, local_files_only=True)
            finally:
                constants.HF_HUB_OFFLINE = offline
        return load(revision=commit, local_files_only=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Read or write weights one thread at a time, without Transformers' bars. The hub's download bars remain."""
    from transformers.utils import logging

    with TRANSFORMERS_LOCK:
        earlier = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
        try:
            yield
        finally:
            logging.set_tqdm_hook(earlier)
