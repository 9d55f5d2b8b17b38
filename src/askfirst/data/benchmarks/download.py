"""Getting a benchmark's file: from the user's folder, the cache, or its publisher."""

import os
from pathlib import Path

from askfirst.basics.cache import cache_folder
from askfirst.data.benchmarks.origins import ADDRESSES, CHECKSUMS
from askfirst.data.files.opening import sha256
from askfirst.errors import InputError

_TIMEOUT_SECONDS = 30


class UnavailableError(InputError):
    """The file is not on this machine and cannot be downloaded."""


def data_folder(data_dir: str | Path | None) -> Path | None:
    """The folder that stands in for downloads, if the user has named one."""
    folder = data_dir or os.environ.get("ASKFIRST_DATA")
    return Path(folder).expanduser().absolute() if folder else None


def fetch(file: str, data_dir: Path | None) -> Path:
    """The checked path of a file named as in CHECKSUMS. With a data folder, nothing is downloaded."""
    folder, name = file.split("/", 1)
    url = (ADDRESSES.get(file) or ADDRESSES[folder]) + name
    if data_dir is None:
        return _download(file, url)
    path = data_dir / file
    if not path.is_file():
        raise UnavailableError(f"{path} is missing. Download {url} and put it there.")
    if sha256(path) != CHECKSUMS[file]:
        raise InputError(f"{path} has the wrong checksum, so it is not the published file. Replace it with {url}.")
    return path


def _download(file: str, url: str) -> Path:
    import pooch

    path = cache_folder() / "data" / file
    by_hand = f"Download {url} another way and save it as {path}, or as {file} in a folder given with --data-dir."
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True  # pooch prints through a logger of its own
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{CHECKSUMS[file]}", fname=path.name, path=path.parent, downloader=downloader)
    except OSError as error:  # the errors of requests are OSErrors too
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise UnavailableError(f"Could not download {path.name} ({cause}). {by_hand}") from error
    except ValueError as error:
        raise InputError(f"The download of {path.name} has the wrong checksum and was discarded. {by_hand}") from error
    finally:
        logger.disabled = was_disabled
    return path
