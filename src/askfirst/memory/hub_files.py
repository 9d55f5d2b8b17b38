"""Where an encoder's files are: in a folder, or at a commit on the hub."""

import re
from contextlib import suppress
from pathlib import Path

from askfirst.basics.hub import TRANSFORMERS_LOCK
from askfirst.errors import InputError

_MODULES, _COMMIT = "modules.json", re.compile("[0-9a-f]{40}")


def encoder_revision(name: str, revision: str | None = None) -> str | None:
    """The hub commit that the name stands for now, or last stood for if the hub is out of reach. A folder has none."""
    if Path(name).is_dir():
        return None
    if Path(name).is_absolute():
        raise InputError(f"Cannot load the label memory's encoder: {name} is gone. Put it, or a link to it, there.")
    if revision and _COMMIT.fullmatch(revision):
        return revision
    return fetched_revision(name, revision)


def fetched_revision(name: str, revision: str | None) -> str:
    """The commit of a hub's encoder, whose first file is then in the cache. Without it, another would be loaded."""
    from huggingface_hub import try_to_load_from_cache

    if revision and _COMMIT.fullmatch(revision) and try_to_load_from_cache(name, _MODULES, revision=revision):
        return revision
    try:
        with TRANSFORMERS_LOCK:
            return _first_file(name, revision).parent.name
    except Exception as error:  # the hub's client lets through those of whichever HTTP library it has
        raise cannot_load(name, error) from error


def _first_file(name: str, revision: str | None) -> Path:
    """The cached file that says what an encoder is made of. A plain Transformers model has only a configuration."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(name, _MODULES, revision=revision))
    except EntryNotFoundError as error:
        # To take a file that is out of reach for one that does not exist would give another encoder.
        if isinstance(error, LocalEntryNotFoundError) and not try_to_load_from_cache(name, _MODULES, revision=revision):
            raise
    config = Path(hf_hub_download(name, "config.json", revision=revision))
    # The cache notes an absent file here by itself, but not behind a mirror whose 404 names no commit.
    with suppress(OSError):
        (absent := config.parents[2] / ".no_exist" / config.parent.name).mkdir(parents=True, exist_ok=True)
        (absent / _MODULES).touch()
    return config


def cannot_load(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    remedy = (
        "Put its files back, or give another encoder as --encoder FOLDER."
        if Path(name).is_dir()
        else "Check the name and the network, or download it elsewhere and give it as --encoder FOLDER."
    )
    return InputError(f"Cannot load the label memory's encoder {name}: {cause}. {remedy}")
