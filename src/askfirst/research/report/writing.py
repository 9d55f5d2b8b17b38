"""Write a report: one self-contained page, and its tables and plots as files."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from askfirst.errors import InputError
from askfirst.research.experiments.from_model import run_of_model
from askfirst.research.experiments.results import Reading, Run, find_runs
from askfirst.research.report.for_an_owner import owner_sections
from askfirst.research.report.plots import Plot
from askfirst.research.report.sections import Section, sections
from askfirst.research.report.study import Study, studies
from askfirst.research.report.table import Figure, text, to_csv, to_latex, to_markdown
from askfirst.store.files import publish_into, sole_writer, writing_output, writing_to
from askfirst.store.folder import ModelFolder

_LISTING = ".askfirst-report"
_Parts = Sequence[tuple[Study, list[Section]]]


@dataclass(frozen=True)
class Written:
    page: Path
    files: Path


def write_report(source: Path, out: Path | None = None) -> Written:
    """Write the report of a model or of a folder of result files. A model's result file is saved with the tables."""
    is_model, name = ModelFolder.is_at(source), source.resolve().name
    runs = [run_of_model(source)] if is_model else read_results(source)
    page = out or (source.resolve().with_name(f"{name}-report.html") if is_model else source / "report.html")
    if page.suffix.lower() not in {".html", ".htm"} or page.is_dir():
        raise InputError(f"--out {page} does not name a page. Give a file that ends in .html.")
    parts = [(study, owner_sections(study) if is_model else sections(study)) for study in studies(runs)]
    files = dict(_files(parts))
    if is_model:
        files[f"{runs[0][0].name}.run.json"] = f"{runs[0][0].model_dump_json(indent=1)}\n".encode()
    written = Written(page, page.with_name(f"{page.stem}_files"))
    html = _render(name, parts, titled=not is_model)
    with writing_output(page) as partial:
        partial.write_text(html, encoding="utf-8")
        _replace_files(written.files, files)
    return written


def read_results(folder: Path) -> list[tuple[Run, list[Reading]]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a model, or the --out of `askfirst experiment`.")
    if not (runs := find_runs(folder)):
        raise InputError(f"{folder} is no model and holds no *.run.json file. Give the --out of `askfirst experiment`.")
    return runs


def _render(title: str, parts: _Parts, titled: bool) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"text": text, "base64": lambda content: base64.b64encode(content).decode()}
    environment.tests["plot"] = lambda block: isinstance(block, Plot)
    environment.tests["figure"] = lambda cell: isinstance(cell, Figure)
    return environment.get_template("page.html.jinja").render(title=title, parts=parts, titled=titled)


def _files(parts: _Parts) -> Iterator[tuple[str, bytes]]:
    taken: set[str] = set()
    for study, made in parts:
        lead = f"{study.scale}-{study.base}-{study.objective}-{study.stream}" if len(parts) > 1 else ""
        for section in made:
            prefix = re.sub(r"[^a-z0-9]+", "-", f"{lead} {section.prefix}".lower())[:120]
            for block in section.blocks:
                if isinstance(block, Plot):
                    contents = block.files
                else:
                    # A table that is pasted elsewhere must not pass for test scores.
                    block = replace(block, title=f"{block.title} ({study.stream})") if str(study.stream) else block
                    # The mark lets a spreadsheet know that the file is UTF-8.
                    forms = {"md": to_markdown(block), "csv": f"\ufeff{to_csv(block)}", "tex": to_latex(block)}
                    contents = {suffix: form.encode() for suffix, form in forms.items()}
                stem = f"{prefix.strip('-')}-{block.name}".lstrip("-")
                stem += f"-{len(taken)}" if stem in taken else ""
                taken.add(stem)
                yield from ((f"{stem}.{suffix}", content) for suffix, content in contents.items())


def _replace_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write `files` in place of an earlier report's, so that no table outlives its runs. Other files stay."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with sole_writer(folder) as partial:
        partial.mkdir()
        for name, content in files.items():
            (partial / name).write_bytes(content)
        publish_into(partial, folder / _LISTING)
