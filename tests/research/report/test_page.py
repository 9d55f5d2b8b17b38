import csv
import json
import os
import shutil
import subprocess
import sys
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from askfirst import Learner
from askfirst.data import LabelReport
from askfirst.errors import InputError
from askfirst.records import Probe
from askfirst.research.experiments.from_model import run_of_model
from askfirst.research.report.writing import write_report
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.research.report.made_up import ending_at, run, write

AWKWARD = ("<img src=x onerror=alert(1)>", r"$\frac{$ 50% a_b|c", "=1+1\x00中文")
SAMPLE = "</td><script>document.title='taken'</script> [link](x) \\input{x}\nnext"

# The page allows no script, so a second page frames it and reports what the browser made of it.
VIEWER = """<iframe src="report.html" width="1200"></iframe><script>
onload = () => {
  const page = frames[0].document, all = (what) => [...page.querySelectorAll(what)];
  document.body.textContent = encodeURIComponent(JSON.stringify({
    cells: all("td").map((cell) => cell.textContent),
    images: all("img").map((image) => [image.src.slice(0, 5), image.naturalWidth > 0]),
    scripts: all("script, link").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }));
};</script>"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    labels = {AWKWARD[0]: LabelReport(macro_f1=40, recall={"@a": 10}, confusions=[("@a", "<b>", 3)])}
    made = run([[60], [70, 80], [None, 74, 90]], AWKWARD, last={"label_reports": labels})
    return write_report(write(tmp_path_factory.mktemp("awkward"), made, sample=SAMPLE))


def _read(written, ending):
    (file,) = written.files.glob(f"*{ending}")
    return file.read_text(encoding="utf-8-sig")


def test_users_text_stays_text_in_every_file(awkward):
    rows = list(csv.reader(_read(awkward, "scores.csv").splitlines()))
    assert [row[2] for row in rows[1:]] == [*AWKWARD[:2], "'=1+1 中文"]
    assert r"\$\textbackslash{}frac\{\$ 50\% a\_b\textbar{}c" in _read(awkward, "scores.tex")
    assert r"\input" not in _read(awkward, "samples.tex")
    assert r"| \$\\frac{\$ 50% a_b\|c |" in _read(awkward, "scores.md")
    assert r"\<script\>document.title='taken'\</script\> \[link\](x) \\input{x} next |" in _read(awkward, "samples.md")
    for plot in ("heat-map.svg", "curves.svg"):
        assert set(AWKWARD[:2]) <= set(ElementTree.fromstring(_read(awkward, plot)).itertext())


def test_the_tables_compile_and_fit_the_page(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on the PATH")
    runs = *(ending_at(60, seed=seed) for seed in range(20)), run([[60], [70, 80]], AWKWARD[:2])
    tables = sorted(
        write_report(write(tmp_path, *runs, sample="a long & odd text, #1 of 50% " * 9)).files.glob("*.tex")
    )
    assert any(table.stem.endswith("table3") for table in tables)
    body = "".join(table.read_text(encoding="utf-8") + "\\clearpage\n" for table in tables)
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{opening}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert r"Overfull \hbox" not in done.stdout and "Float too large" not in done.stdout


def test_the_page_in_a_browser(awkward, tmp_path):
    if not (browser := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    shutil.copy(awkward.page, tmp_path)
    (tmp_path / "viewer.html").write_text(VIEWER)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "viewer.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    seen = json.loads(unquote(shown.split("<body>")[1].split("</body>")[0]))

    assert {AWKWARD[0], SAMPLE.replace("\n", " "), "@a as <b> (3)", "74.0"} <= set(seen["cells"])
    assert seen["images"] == [["data:", True]] * 2
    assert not seen["scripts"] and not seen["overflows"]


def test_a_model_is_reported_without_torch_and_its_result_file_stands_alone(base, tmp_path):
    file = tiny.write_csv(tmp_path / "colours.csv", tiny.colours().train)
    learned = Learner.create(
        tmp_path / "model", base=base, method="aqf-rq-plus", epochs=10, lr=0.005, batch_size=4, top_k=4
    ).learn(file)
    code = "import sys; sys.modules['torch'] = None; from askfirst.cli import main; main()"
    subprocess.run([sys.executable, "-c", code, "report", tmp_path / "model"], check=True, capture_output=True)

    tables = tmp_path / "model-report_files"
    assert "Which colour?" in (tables / "samples.md").read_text(encoding="utf-8")
    (result,) = tables.glob("*.run.json")
    assert str(tmp_path.parent) not in result.read_text() and "Which colour?" not in result.read_text()
    (tmp_path / "results").mkdir()
    shutil.copy(result, tmp_path / "results")
    again = _read(write_report(tmp_path / "results"), "scores.csv")
    means = [float(line.split(",")[-1]) for line in again.splitlines()[1:]]
    assert means == pytest.approx([learned.mean, *learned.stages[-1].weights_alone.values()])


def test_a_model_s_probes_are_shown_under_today_s_labels(base, tmp_path, monkeypatch):
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, gamma=0)
    learner.learn(tiny.signals())
    learner.learn(tiny.signals(seed=1), rename={"stop": "halt"}, retire=["wait"])
    probes = [Probe(question="Which signal?", context="red", answer=label) for label in ("stop", "wait", "go")]
    monkeypatch.setattr(ModelFolder, "probes", lambda self: {"signals": probes})
    assert [reading.answer for reading in run_of_model(tmp_path)[1]] == ["halt", "go"]


def test_a_new_report_removes_only_what_the_last_one_wrote(tmp_path):
    first = write_report(write(tmp_path / "one", run([[50]], ("sst",), method="finetune")), tmp_path / "page.html")
    assert "sst,50.0,90.9,not run,92.2" in _read(first, "table2.csv")
    (first.files / "mine.csv").touch()
    write_report(write(tmp_path / "two", run([[50]], ("own",))), tmp_path / "page.html")
    assert not list(first.files.glob("table2.*")) and (first.files / "mine.csv").exists()


def test_what_cannot_be_reported_is_refused(tmp_path):
    for source, message in ((tmp_path / "absent", "is not a folder"), (tmp_path, r"holds no \*.run.json")):
        with pytest.raises(InputError, match=message):
            write_report(source)
    with pytest.raises(InputError, match=r"ends in \.html"):
        write_report(write(tmp_path, ending_at(50)), tmp_path)
    for content, message in (('{"format_version": 2}', "newer askfirst"), ("[]", "is damaged"), ("{", "is damaged")):
        (tmp_path / "a.run.json").write_text(content)
        with pytest.raises(InputError, match=message):
            write_report(tmp_path)
