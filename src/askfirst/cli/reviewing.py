"""The `review` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from askfirst.cli import options
from askfirst.cli.display import out, print_json, say, table
from askfirst.records import History
from askfirst.records.settings import Settings
from askfirst.store.folder import ModelFolder

_SHOWN_CHARACTERS = 200


def review(
    model: options.Model,
    file: Annotated[Path, Argument(metavar="FILE", help="Texts, with or without labels.", show_default=False)],
    output: Annotated[Path | None, Option(metavar="SHEET", help="Write a .xlsx, .csv or .jsonl for `learn`.")] = None,
    count: Annotated[int | None, Option("-n", "--count", min=1, help="How many rows at most.")] = None,
    *,
    reading: Annotated[options.Given, options.reading(without=["test", "train_on_all", "metric"])],
    hardware: Annotated[options.Given, options.hardware(without=["precision"])],
    as_json: options.Json = False,
) -> None:
    """List the rows that deserve a person's time: probably wrong labels, or the texts most worth labelling."""
    from askfirst.lm.engine.hardware import Runtime, choose_hardware
    from askfirst.lm.engine.processes import Processes
    from askfirst.memory.encoder import Placement
    from askfirst.reviewing import review as reviewing
    from askfirst.reviewing.writing import check_output, write_sheet
    from askfirst.store.models import current_model, memory_alone

    if output:
        check_output(output, file)
    runtime = Runtime(choose_hardware(hardware["device"]), Processes(), hardware["trust_remote_code"])
    history, memory = History(settings=Settings()), None
    if ModelFolder.is_at(model) and (folder := ModelFolder(model)).versions:
        history, loaded = folder.read(
            lambda: (
                folder.history(),
                memory_alone(folder, runtime) or current_model(folder, runtime, lambda event: None),
            )
        )
        memory = loaded.memory
    else:
        say(f"{model} has learned nothing, so only the file's own labels can be checked.")
    placement = Placement(runtime.hardware.encoder_device, runtime.trust_remote_code)
    sheet = reviewing.review(history, memory, file, reading, count, placement, say)
    if output and sheet.rows:
        write_sheet(sheet, output)
        say(
            f"Rows to look at: {len(sheet.rows):,}, in {output}. "
            f"Put the right label under {sheet.label_column!r}, and learn it."
        )
    elif as_json:
        for row in sheet.rows:
            print_json(dict.fromkeys(sheet.columns) | row)
    elif sheet.rows:
        shown = [sheet.text_column, sheet.label_column, "suggestion", "reason"]
        out.print(table(shown, ([str(row.get(one) or "")[:_SHOWN_CHARACTERS] for one in shown] for row in sheet.rows)))
    else:
        say("No row needs a look.")
