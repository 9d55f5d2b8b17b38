"""The model folder. `askfirst.json` names its versions, and replacing that one file is what changes the model."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, Field, TypeAdapter

from askfirst.basics.hashing import checksum, checksums_in
from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.records import History, Probes
from askfirst.records.settings import Settings
from askfirst.store import migrate
from askfirst.store.files import PARTIAL, DiskFullError, locking, remove, replacing, write_text, writing_to
from askfirst.store.migrate import FORMAT_VERSION
from askfirst.store.shared import SharedFiles, SharedName

MANIFEST = "askfirst.json"
_LOCK = ".askfirst.lock"

RealData = dict[str, tuple[Example, ...]]
Value = TypeVar("Value")
_PlainName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Version(BaseModel):
    """The model after one stage: a folder's name, the SHA-256 of each file in it, and its shared files."""

    name: _PlainName
    checksums: dict[_PlainName, str]
    shared: list[SharedName] = []


class _Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    created_with: Settings
    versions: list[Version] = []


class ModelFolder:
    """A view of the folder as it was at the last `refresh`. Every change belongs inside `locked`."""

    def __init__(self, path: Path) -> None:
        self.path, self._manifest = path, _Manifest(created_with=Settings())
        self._parsed: bytes | None = None
        self.shared = SharedFiles(path / "memory", self._reading)
        self.refresh()

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / MANIFEST).is_file()

    @staticmethod
    def check_vacant(path: Path) -> None:
        if ModelFolder.is_at(path):
            raise InputError(f"{path} already holds a model. Use that one, or choose a new or empty folder.")
        leftovers = {_LOCK, MANIFEST + PARTIAL}
        if path.exists() and (not path.is_dir() or any(entry.name not in leftovers for entry in path.iterdir())):
            raise InputError(f"{path} exists and is not an askfirst model. Choose a new or empty folder.")

    @classmethod
    def create(cls, path: Path, settings: Settings) -> Self:
        cls.check_vacant(path)
        with writing_to(path):
            path.mkdir(parents=True, exist_ok=True)
        with locking(path / _LOCK, path):
            cls.check_vacant(path)
            write_text(path / MANIFEST, _Manifest(created_with=settings).model_dump_json(indent=1))
        return cls(path)

    def refresh(self) -> None:
        if not self.is_at(self.path):
            state = "is not an askfirst model" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {state}. Check the path, or make a model there with `askfirst learn`.")
        with self._reading(MANIFEST):
            if (written := (self.path / MANIFEST).read_bytes()) == self._parsed:
                return
            content = json.loads(written)
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} was written by a newer askfirst (format {content['format_version']}; "
                    f"this one reads {FORMAT_VERSION}). Upgrade askfirst."
                )
            self._manifest, self._parsed = _Manifest.model_validate(content), written

    def as_of(self, version: str) -> "ModelFolder":
        """The folder as it was when a kept version was the newest, to read from. Its number will do for its name."""
        names = [one.name for one in self.versions]
        found = [
            at
            for at, name in enumerate(names, 1)
            if version in (name, name.partition("-")[0], name.partition("-")[0].lstrip("0"))
        ]
        if not found:
            raise InputError(f"{self.path} keeps no version {version!r}. Use one of: {', '.join(names)}.")
        earlier = copy(self)
        earlier._manifest = self._manifest.model_copy(update={"versions": self.versions[: found[-1]]})
        return earlier

    @property
    def format_version(self) -> int:
        return self._manifest.format_version

    @property
    def versions(self) -> list[Version]:
        return self._manifest.versions

    @property
    def version(self) -> str | None:
        """The newest version's name, or None until the model has learned something."""
        return self.versions[-1].name if self.versions else None

    @property
    def unfinished(self) -> Path:
        """The folder of a stage under way, named after the version that it builds on so that leftovers can be told."""
        return self.path / "unfinished" / (self.version or "base")

    @property
    def unfinished_text(self) -> Path:
        return self.path / "generated" / "unfinished" / self.unfinished.name

    def read(self, load: Callable[[], Value]) -> Value:
        """Call `load` on the newest version. If a writer prunes that meanwhile, on the one that replaced it."""
        self.refresh()
        while True:
            version = self.version
            try:
                return load()
            except (InputError, OSError):
                self.refresh()
                if self.version == version:
                    raise

    def history(self, version: Version | None = None) -> History:
        """The records of a kept version, by default the newest."""
        if not self.versions:
            return History(settings=self._manifest.created_with)
        version = version or self.versions[-1]
        with self._reading(f"versions/{version.name}/history.json"):
            stored = json.loads(self._checked("history.json", version).read_bytes())
            return History.model_validate(migrate.history(stored, self._manifest.created_with))

    def files(self, only: Sequence[str] = ()) -> Path:
        """The current version's folder, once every file in it, or `only` some, is known to be whole."""
        for name in only or self.versions[-1].checksums:
            self._checked(name)
        return self.path / "versions" / self.versions[-1].name

    def check_present(self, *, shared: bool = True) -> None:
        """Check that the newest version has all its files, without reading the weights."""
        for last in self.versions[-1:]:
            for name in (
                *(f"versions/{last.name}/{one}" for one in last.checksums),
                *map("memory/{}".format, last.shared * shared),
            ):
                with self._reading(name):
                    (self.path / name).stat()

    def probes(self) -> Probes:
        """The newest version's probes, if any: the user is free to delete generated text."""
        path = self._probes_file(self.version)
        with self._reading(str(path.relative_to(self.path))):
            return TypeAdapter(Probes).validate_json(path.read_bytes()) if path.exists() else {}

    def real_data(self) -> RealData:
        if self.version is None or "examples.json" not in self.versions[-1].checksums:
            return {}
        return TypeAdapter(RealData).validate_json(self._checked("examples.json").read_bytes())

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locking(self.path / _LOCK, self.path):
            self.refresh()
            self._sweep()
            yield

    def commit(
        self,
        history: History,
        save: Callable[[Path], list[str]],
        probes: Probes,
        real: RealData,
        *,
        alone: bool = False,
    ) -> None:
        """Add a version, whose files `save` writes and whose shared ones it names. One `alone` replaces all others."""
        # A record that could not be read back must never become the model's.
        written = json.dumps(
            {"format_version": FORMAT_VERSION} | history.model_dump(mode="json"), indent=1, ensure_ascii=False
        )
        History.model_validate_json(history.model_dump_json())
        # Undoing a stage frees its number, and a reader must never take the new version for the old.
        name = f"{len(history.stages):04}-{secrets.token_hex(4)}"
        try:
            with replacing(self.path / "versions" / name) as partial:
                partial.mkdir()
                shared = save(partial)
                (partial / "history.json").write_text(written, encoding="utf-8")
                if real:
                    (partial / "examples.json").write_bytes(TypeAdapter(RealData).dump_json(real))
                checksums = checksums_in(partial)
            if probes:
                write_text(self._probes_file(name), TypeAdapter(Probes).dump_json(probes, indent=1).decode())
            versions = [*self.versions, Version(name=name, checksums=checksums, shared=shared)]
            self._set_versions(versions[-1 if alone else -history.settings.keep_versions :])
        finally:
            self.refresh()
            self._sweep()
        if not history.settings.probes:
            self.drop_generated()
        if alone and (left := self._leftovers()):
            raise InputError(f"Cannot delete {left[0]}. Close any program that has it open, and purge again.")

    def undo(self) -> None:
        if self.version is None or self.version.startswith("0001-"):
            raise InputError(f"{self.path} has no earlier stage to go back to. To start again, delete the folder.")
        if len(self.versions) == 1:
            raise InputError(
                f"{self.path} cannot go back, as it has no older version. `forget --purge` and `rebase` leave none; "
                "otherwise, learn with a higher --keep-versions to keep more in future."
            )
        for name in self.versions[-2].checksums:
            self._checked(name, self.versions[-2])
        for name in self.versions[-2].shared:
            self.shared.get(name)
        try:
            self._set_versions(self.versions[:-1])
        except DiskFullError:
            # The version that is to go makes room. If this is cut off, it counts as damaged and can still be undone.
            remove(self.path / "versions" / self.version)
            self._set_versions(self.versions[:-1])
        self._sweep()

    def drop_unfinished(self) -> None:
        remove(self.unfinished_text.parent)
        remove(self.unfinished.parent)

    def drop_generated(self) -> None:
        remove(self.path / "generated")

    def discard_if_empty(self, *, keep_folder: bool) -> None:
        """Take back `create`, unless something has been learned or could be resumed."""
        with self.locked():
            if self.versions or any([*self.unfinished.glob("*.safetensors"), *self.unfinished_text.glob("*.json")]):
                return
            for name in ("generated", "unfinished", "versions", "memory", MANIFEST):
                remove(self.path / name)
        remove(self.path / _LOCK)
        if not keep_folder and not any(self.path.iterdir()):
            self.path.rmdir()

    def _set_versions(self, versions: list[Version]) -> None:
        """Replace the manifest. It takes this release's format, so that no older one drops what it does not know."""
        manifest = self._manifest.model_copy(update={"versions": versions, "format_version": FORMAT_VERSION})
        write_text(self.path / MANIFEST, manifest.model_dump_json(indent=1))
        self._manifest, self._parsed = manifest, None

    def _sweep(self) -> None:
        for path in self._leftovers():
            remove(path)

    def _leftovers(self) -> list[Path]:
        """The versions that the manifest does not name (pruned, undone or never finished), and work on them."""
        names = [version.name for version in self.versions]
        wanted = {*names, *(self._probes_file(name).name for name in names)}
        found = [*self.path.glob("versions/[0-9][0-9][0-9][0-9]*-*"), *self.path.glob("generated/probes-*")]
        wanted.update(name for version in self.versions for name in version.shared)
        found += self.shared.path.glob("[0-9a-f]" * 64 + ".safetensors*")
        stale = [work.parent for work in (self.unfinished_text, self.unfinished) if not work.exists()]
        return [*filter(Path.exists, stale), *(path for path in found if path.name not in wanted)]

    def _probes_file(self, version: str | None) -> Path:
        return self.path / "generated" / f"probes-{version}.json"

    def _checked(self, name: str, version: Version | None = None) -> Path:
        version = version or self.versions[-1]
        relative = f"versions/{version.name}/{name}"
        with self._reading(relative):
            if checksum(self.path / relative) != version.checksums[name]:
                raise ValueError
        return self.path / relative

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except PermissionError:
            raise InputError(f"You may not read {self.path / name}. Check its permissions.") from None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError) as error:
            state = "is missing" if isinstance(error, FileNotFoundError) else "is not as it was written"
            older = {f"memory/{one}" for version in self.versions[-2:-1] for one in version.shared}
            is_newest = name.startswith((f"versions/{self.version}", "memory/")) and name not in older
            undo = ", or go back a stage with `askfirst undo`" if is_newest and len(self.versions) > 1 else ""
            raise InputError(f"{self.path} is damaged: {name} {state}. Restore it from a backup{undo}.") from error
        except OSError as error:
            # Too many open files, or a lost network disk, say nothing against the model.
            raise InputError(f"Cannot read {self.path / name}: {error.strerror}. Mend that, and try again.") from error
