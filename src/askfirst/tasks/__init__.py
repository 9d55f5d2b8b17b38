"""What is learned: examples, tasks, their files and their metrics. Nothing here imports torch."""

from askfirst.tasks.benchmarks import BENCHMARKS
from askfirst.tasks.confusion import LabelReport, label_report
from askfirst.tasks.copies import CopyIndex
from askfirst.tasks.example import Example, digest
from askfirst.tasks.labels import near_duplicate_labels
from askfirst.tasks.load import load_task
from askfirst.tasks.metrics import METRICS, register_metric, score
from askfirst.tasks.source import TaskSource
from askfirst.tasks.task import Task

__all__ = [
    "BENCHMARKS",
    "METRICS",
    "CopyIndex",
    "Example",
    "LabelReport",
    "Task",
    "TaskSource",
    "digest",
    "label_report",
    "load_task",
    "near_duplicate_labels",
    "register_metric",
    "score",
]
