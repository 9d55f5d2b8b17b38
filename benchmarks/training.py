"""Ways to train one model on one mix of examples. Each runs in a process of its own, for its allocator and its peak."""

import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM

from askfirst.data import load_task
from askfirst.lm.engine.hardware import Hardware, Runtime, choose_hardware, keep_freed_memory
from askfirst.lm.engine.packing import pack, within_budget
from askfirst.lm.engine.processes import Processes
from askfirst.lm.engine.sequences import Weighted
from askfirst.lm.engine.training import train
from askfirst.lm.frame import ANS, SEP
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import task_token
from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records import ANY_TASK
from askfirst.records.settings import Settings
from askfirst.training.batches import Batches, Pool
from askfirst.training.objective import Item
from askfirst.training.part import Stage
from askfirst.training.stage import optimisation, prepare
from benchmarks.reference import Reference

DEFAULTS = Settings()
BATCH = DEFAULTS.batch_size_for(0)


@dataclass(frozen=True)
class Job:
    """`examples` are timed, after one more batch to warm up."""

    base: str
    examples: int
    device: str
    precision: str

    @property
    def hardware(self) -> Hardware:
        return choose_hardware(self.device, self.precision)


class Clock:
    """Call it after each step. It times all but those that make up the first `BATCH` examples."""

    def __init__(self, batch_size: int) -> None:
        self._warm_up, self._times = max(1, BATCH // batch_size), []

    def __call__(self, *ignored: object) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self._times.append(time.perf_counter())

    @property
    def seconds(self) -> float:
        return self._times[-1] - self._times[self._warm_up - 1]


def peak_gb() -> float:
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def new_model(job: Job, **settings: object) -> LanguageModel:
    chosen = with_format(DEFAULTS.updated({"base": job.base, **settings}))
    return LanguageModel.from_base(chosen, Runtime(job.hardware, Processes()))


def sst_with_replay(learner: LanguageModel, count: int) -> list[Item]:
    """SST at γ = 0.2. Real SRL and WOZ examples stand in for generated ones, which are as long."""
    items, rng = [], random.Random(0)
    for slot, (name, size) in enumerate([("srl", count // 12), ("woz", count // 12), ("sst", count - count // 12 * 2)]):
        examples = learner.encode(rng.sample(load_task(name).train, size))
        items += [Item(example, _begin(learner, slot), name != "sst") for example in examples]
    return rng.sample(items, len(items))


def batches_of(learner: LanguageModel, items: list[Item], batch_size: int) -> list[list[Weighted]]:
    plan = recipe_for(learner.settings).stage([], learner.settings)
    weighing = prepare(Stage(plan, learner), plan.acting, {}).objective
    steps = (
        Batches(items[at : at + batch_size], weighing, batch_size, 1, at) for at in range(0, len(items), batch_size)
    )
    return [step[0] for step in steps]


def ours(job: Job, objective: str) -> dict[str, object]:
    keep_freed_memory()
    learner, clock = new_model(job, objective=objective), Clock(BATCH)
    batches = batches_of(learner, sst_with_replay(learner, BATCH + job.examples), BATCH)
    train(learner.backbone, batches, optimisation(learner), 0, progress=clock)
    passes = [one for batch in batches[1:] for one in _passes(learner, batch)]
    described = f"batch {BATCH}, dropout {learner.settings.dropout:g}, {job.hardware.precision}, memory kept"
    return _row(job, clock, described) | {"flops": _matmul_flops(learner, passes)}


def later_stage(job: Job) -> dict[str, object]:
    """The default method with all that acts on a step: soft targets, the shortcuts and the anchor's pulls."""
    keep_freed_memory()
    learner, clock = new_model(job), Clock(BATCH)
    plan = recipe_for(learner.settings).stage([], learner.settings, 1)
    stage, items = Stage(plan, learner), sst_with_replay(learner, BATCH + job.examples)
    training, old = prepare(stage, plan.acting, {}), [item for item in items if item.replayed]
    for part in plan.acting:
        old = part.revise(old, stage)
    training.new, training.old = [item for item in items if not item.replayed], [Pool(old, len(old))]
    for part in plan.acting:
        part.before_training(stage, training)
    batches = Batches(training.new, training.objective, BATCH, 1, 0, training.old)
    train(learner.backbone, batches, training.optimisation, 0, hooks=plan.acting, progress=clock)
    return _row(job, clock, f"batch {BATCH}, dropout 0, {job.hardware.precision}, memory kept, shortcuts, anchor")


def long_against_short(job: Job) -> dict[str, float]:
    """Tokens through the model each second, on SQuAD's contexts and on SST's."""
    keep_freed_memory()
    learner, rates = new_model(job), {}
    for name, count in (("sst", BATCH + job.examples), ("squad.split", 2 * BATCH)):
        examples = learner.encode(random.Random(0).sample(load_task(name).train, count))
        begin, clock = _begin(learner, 0), Clock(BATCH)
        batches = batches_of(learner, [Item(example, begin) for example in examples], BATCH)
        train(learner.backbone, batches, optimisation(learner), 0, progress=clock)
        rates[name] = sum(nodes for batch in batches[1:] for nodes, _ in _passes(learner, batch)) / clock.seconds
    return rates | {"peak_gb": peak_gb()}


def authors(job: Job, batch_size: int, dropout: bool) -> dict[str, object]:
    """Three padded fp32 passes and the default AdamW."""
    model, items, (sep, ans, end) = _plain_model(job, dropout)
    reference, clock = Reference(sep, ans, end, marker_weight=5.0), Clock(batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, eps=1e-4)
    for at in range(0, len(items), batch_size):
        reference.loss(model, items[at : at + batch_size]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        clock()
    return _row(job, clock, f"batch {batch_size}, dropout {'on' if dropout else 0}, fp32, default allocator")


def trl(job: Job, packed: bool, keep_memory: bool) -> dict[str, object]:
    """SFTTrainer, on one plain language-model pass. Each batch is packed into one row, or grouped by length."""
    from datasets import Dataset, disable_progress_bars
    from transformers import AutoTokenizer, PrinterCallback, TrainerCallback
    from trl import SFTConfig, SFTTrainer

    if keep_memory:
        keep_freed_memory()
    disable_progress_bars()
    model, items, (sep, ans, end) = _plain_model(job, dropout=False, fused_activation=True)
    rows = [[*i.begin, *i.example.question, sep, *i.example.context, ans, *i.example.answer, end] for i in items]
    clock, hardware = Clock(BATCH), job.hardware

    class Timing(TrainerCallback):
        def on_step_end(self, *args: object, **kwargs: object) -> None:
            clock()

    def run(rows: Sequence[list[int]], callbacks: list[object]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            config = SFTConfig(
                scratch,
                per_device_train_batch_size=BATCH,
                num_train_epochs=1,
                optim="adamw_torch_fused",
                bf16=hardware.precision == "bf16",
                fp16=hardware.precision == "fp16",
                use_cpu=hardware.device.type == "cpu",
                activation_checkpointing=False,
                padding_free=packed,
                max_length=None,
                train_sampling_strategy="random" if packed else "group_by_length",
                save_strategy="no",
                logging_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            data, tokenizer = Dataset.from_dict({"input_ids": rows}), AutoTokenizer.from_pretrained(job.base)
            trainer = SFTTrainer(model, config, train_dataset=data, processing_class=tokenizer, callbacks=callbacks)
            trainer.remove_callback(PrinterCallback)
            trainer.train()

    # Grouping reorders the examples, so the warm-up batch is a run of its own, and the clock starts with the second.
    class Start(TrainerCallback):
        def on_train_begin(self, *args: object, **kwargs: object) -> None:
            clock()

    run(rows[:BATCH], [])
    run(rows[BATCH:], [Start(), Timing()])
    batches = "padding-free" if packed else "grouped by length"
    allocator = "memory kept" if keep_memory else "default allocator"
    return _row(job, clock, f"batch {BATCH}, dropout 0, {hardware.precision}, {batches}, fused AdamW, {allocator}")


def matmul_peak(job: Job) -> float:
    """The best rate, in FLOP a second, of large matrix products in the working precision."""
    hardware, best = job.hardware, 0.0
    size = 8192 if hardware.device.type == "cuda" else 2048
    first, second = (torch.randn(size, size, device=hardware.device).to(hardware.dtype) for _ in range(2))
    for _ in range(12):
        for other in (second, second.T):
            clock = Clock(BATCH)
            clock()
            first @ other
            clock()
            best = max(best, 2 * size**3 / clock.seconds)
    return best


def _plain_model(
    job: Job, dropout: bool, fused_activation: bool = False
) -> tuple[Callable, list[Item], tuple[int, ...]]:
    learner = new_model(job, objective="paper")
    layout, size = learner.layout, learner.backbone.vocabulary_size
    items = sst_with_replay(learner, BATCH + job.examples)
    del learner
    options = {} if dropout else {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    options |= {"activation_function": "gelu_pytorch_tanh"} if fused_activation else {}
    model = AutoModelForCausalLM.from_pretrained(job.base, dtype=torch.float32, **options)
    model.resize_token_embeddings(size, mean_resizing=False)
    return model.to(job.hardware.device).train(), items, (layout.token(SEP), layout.token(ANS), layout.end)


def _begin(learner: LanguageModel, slot: int) -> tuple[int, ...]:
    return (*learner.begin(ANY_TASK)[:-1], learner.layout.token(task_token(slot)))


def _row(job: Job, clock: Clock, settings: str) -> dict[str, object]:
    speed = job.examples / clock.seconds
    return {"settings": settings, "seconds": clock.seconds, "examples_per_second": speed, "peak_gb": peak_gb()}


def _passes(learner: LanguageModel, batch: list[Weighted]) -> list[tuple[int, int]]:
    """The tokens, and the tokens with a target, of each pass through the model."""
    inputs, passes = [sequence.tokens[:-1] for sequence in batch], []
    for group in within_budget(inputs, learner.backbone.token_budget):
        packed = pack([inputs[index] for index in group])
        paths = zip(group, packed.paths, strict=True)
        targets = {node for i, path in paths for node, weight in zip(path, batch[i].weights, strict=True) if weight}
        passes.append((len(packed.tokens), len(targets)))
    return passes


def _matmul_flops(learner: LanguageModel, passes: list[tuple[int, int]]) -> float:
    """Only work that is really done counts: no shared token twice, no skipped row, and no attention."""
    config = learner.backbone.model.config
    width, vocabulary = config.hidden_size, config.vocab_size
    body, last_mlp = 6 * 12 * width**2 * config.num_hidden_layers, 6 * 8 * width**2
    head = 6 * width * vocabulary
    return sum(
        nodes * body + targets * head - (nodes - targets) * last_mlp * (targets < 0.8 * nodes)
        for nodes, targets in passes
    )
