"""What is learned: examples, tasks, their files and their metrics. Nothing here imports torch."""

from askfirst.data.benchmarks import BENCHMARKS
from askfirst.data.check import TaskCheck, check_task
from askfirst.data.copies import copy_check
from askfirst.data.demo import demo_tasks
from askfirst.data.example import Example, digest
from askfirst.data.files.columns import MissingQuestionError
from askfirst.data.inputs import read_predictions, spreadsheet_safe, stream_inputs
from askfirst.data.kinds import AnswerKind
from askfirst.data.kinds.labels import (
    LabelReport,
    any_question_copies,
    doubt_about_new,
    label_report,
    near_duplicate_labels,
)
from askfirst.data.kinds.records import record_in, record_text
from askfirst.data.kinds.sets import labels_in, set_text
from askfirst.data.load import load_task, reload_test
from askfirst.data.metrics import METRICS, register_metric, score
from askfirst.data.own_data import name_of_file
from askfirst.data.questions import Telling, common_questions, set_strays_aside
from askfirst.data.source import TaskOptions, TaskSource
from askfirst.data.task import Task, sample_tests

__all__ = [
    "BENCHMARKS",
    "METRICS",
    "AnswerKind",
    "Example",
    "LabelReport",
    "MissingQuestionError",
    "Task",
    "TaskCheck",
    "TaskOptions",
    "TaskSource",
    "Telling",
    "any_question_copies",
    "check_task",
    "common_questions",
    "copy_check",
    "demo_tasks",
    "digest",
    "doubt_about_new",
    "label_report",
    "labels_in",
    "load_task",
    "name_of_file",
    "near_duplicate_labels",
    "read_predictions",
    "record_in",
    "record_text",
    "register_metric",
    "reload_test",
    "sample_tests",
    "score",
    "set_strays_aside",
    "set_text",
    "spreadsheet_safe",
    "stream_inputs",
]
