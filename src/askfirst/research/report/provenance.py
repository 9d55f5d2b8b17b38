"""Where the figures came from: settings, hardware, versions and data."""

from collections.abc import Iterable

from askfirst.records import duration
from askfirst.records.settings import Settings
from askfirst.research.report.study import OF_ONE_RUN, Study
from askfirst.research.report.table import Table


def origin(study: Study) -> Table:
    runs = [result.run for result in study.results]
    # Stages that runs share have the same loss to the last digit.
    stages = list(
        {(stage.task, stage.loss or str(stage.digests)): stage for run in runs for stage in run.stages}.values()
    )
    days = sorted(stage.date[:10] for stage in stages)
    facts = {
        "Hardware": _each(stage.hardware for stage in stages),
        "Commit": _each(commit for run in runs for commit in run.commits) or "not known",
        "Versions": _each(f"{name} {version}" for stage in stages for name, version in stage.versions.items()),
        "Plug-ins (SHA-256)": _each(sha for run in runs for sha in run.plugins),
        "Dates": " to ".join(dict.fromkeys([days[0], days[-1]])),
        "Seeds": _each(run.settings.seed for run in runs),
        "Stages trained": str(len(stages)),
        "Time, a shared stage counted once": duration(sum(stage.seconds for stage in stages)),
    }
    return Table("origin", "Hardware, code and time", ["What", "Value"], [row for row in facts.items() if row[1]])


def settings(study: Study) -> Table:
    used = [stage.settings for result in study.results for stage in result.stages]
    names = [name for name in Settings.model_fields if name not in OF_ONE_RUN]
    values = {name: _each("not set" if (v := getattr(one, name)) is None else v for one in used) for name in names}
    rows = [(name, spelled) for name, spelled in values.items() if spelled != "not set"]
    return Table("settings", "Settings", ["Setting", "Value"], rows)


def checksums(study: Study) -> Table:
    files = {pair for result in study.results for stage in result.stages for pair in stage.checksums.items()}
    return Table("checksums", "Data", ["File", "SHA-256"], sorted(files))


def _each(values: Iterable[object]) -> str:
    return "; ".join(dict.fromkeys(map(str, values)))
