"""A run's answers as one file that a colleague can label without Python."""

from collections.abc import Sequence
from pathlib import Path

from workbench.formats.cells import is_missing
from workbench.judging.blind_answers import BlindReview, blind_review
from workbench.judging.label_files import text_of
from workbench.judging.labelled_outputs import fields_of, read_outputs_table
from workbench.judging.labels import (
    check_name,
    require_lasting_store,
    require_result,
    review_queue,
)
from workbench.judging.review_page import PAGE_SUFFIXES, write_page
from workbench.judging.review_sheet import write_csv, write_workbook
from workbench.project import StrPath
from workbench.records.errors import InputError
from workbench.studies.results import Result

WRITERS = {**dict.fromkeys(PAGE_SUFFIXES, write_page), ".xlsx": write_workbook, ".csv": write_csv}


def export_review(
    result: Result,
    path: StrPath,
    *,
    passes: int = 10,
    failures: int | None = None,
    check: str | None = None,
    instructions: str = "",
    show: Sequence[str] = (),
) -> Path:
    """Write a page or a sheet on which a colleague labels this result's answers, blind.

    It holds the same shuffled answers as `Labeler`, each with its question, and says nothing of
    variants or verdicts. Give what comes back to `import_labels`. Returns the file's path.

    Args:
        result: The run or comparison whose answers are to be labelled.
        path: The file to write: .html for a page that works offline, or .xlsx or .csv for a sheet.
            A sheet that already has labels in it is never overwritten.
        passes: How many answers that the graders passed to include, drawn at random.
        failures: How many answers that they failed to include, drawn at random. By default, all.
        check: Ask about this one check. By default a label is about the answer as a whole.
        instructions: Your own words to the colleague, such as the policy that answers must follow.
        show: Fields of the cases' `metadata` to show with the question. By default, only the
            context and those that a prompt or a judge was given.
    """
    require_result(result)
    record = result.record
    require_lasting_store(record)
    if (write := WRITERS.get(Path(path).suffix.lower())) is None:
        raise InputError(f"Cannot write a review as {path}. End it in .html, .xlsx or .csv.")
    if not isinstance(instructions, str):
        raise InputError(f"instructions is {instructions!r:.80}. Give text.")
    queue = review_queue(result, passes=passes, failures=failures, check=check)
    if not queue:
        raise InputError(
            "There is no answer to review: every trial ended in an error, or passes= and "
            "failures= leave none. Retry the errors, or ask for more answers."
        )
    if not any(item.trial.output or item.trial.tool_calls for item in queue):
        raise InputError("These results hold no answers to read. Load them with their outputs.")
    fields = [show] if isinstance(show, str) else show
    review = blind_review(record, queue, check_name(record, check), instructions, fields)
    target = Path(path).expanduser()
    if write is write_page or not _is_being_filled(target, review):
        write(review, path)
    return target


def _is_being_filled(sheet: Path, review: BlindReview) -> bool:
    """A sheet may be filled in where it lies, and the cell that wrote it run again."""
    try:
        rows = fields_of(read_outputs_table(sheet))
    except InputError:  # there is none, or it is no sheet of labels
        return False
    labelled = [row for row in rows if not is_missing(row.get("label")) or "note" in row]
    outputs = {answer.id.partition("-")[0] for answer in review.answers}
    if any(text_of(row.get("answer_id")).partition("-")[0] not in outputs for row in labelled):
        raise InputError(f"{sheet} holds labels on other answers. Choose another name.")
    return bool(labelled)
