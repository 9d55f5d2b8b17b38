"""What is learned: examples, tasks, their files and their metrics. Nothing here imports torch."""

from askfirst.tasks.benchmarks import BENCHMARKS
from askfirst.tasks.check import TaskCheck, check_task
from askfirst.tasks.confusion import LabelReport, label_report
from askfirst.tasks.copies import copy_check
from askfirst.tasks.demo import demo_tasks
from askfirst.tasks.example import Example, digest
from askfirst.tasks.files.columns import MissingQuestionError
from askfirst.tasks.inputs import read_predictions, spreadsheet_safe, stream_inputs
from askfirst.tasks.labels import any_question_copies, doubt_about_new, near_duplicate_labels
from askfirst.tasks.load import load_task, reload_test
from askfirst.tasks.metrics import METRICS, register_metric, score
from askfirst.tasks.own_data import name_of_file
from askfirst.tasks.questions import Telling, common_questions, set_strays_aside
from askfirst.tasks.source import TaskSource
from askfirst.tasks.structured import AnswerKind, labels_in, record_in, record_text, set_text
from askfirst.tasks.task import Task, sample_tests

__all__ = [
    "BENCHMARKS",
    "METRICS",
    "AnswerKind",
    "Example",
    "LabelReport",
    "MissingQuestionError",
    "Task",
    "TaskCheck",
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
