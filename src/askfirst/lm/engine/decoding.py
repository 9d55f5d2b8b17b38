"""Batched, cached decoding: greedy for answers, top-k for samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy
import torch
from numpy.typing import NDArray
from torch import Tensor

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.cache import Cache, PromptPlan
from askfirst.lm.engine.head import Head
from askfirst.lm.engine.likelihood import Likeliest
from askfirst.lm.engine.packing import pack, upload, within_budget
from askfirst.lm.engine.resuming import Ticker, quiet
from askfirst.lm.engine.sequences import Prompt

_MOST_ROWS = 512
CACHE_BYTES = 2**31


@dataclass
class Continuation:
    """What the model wrote after a prompt. `tokens` leaves out the end token; `log_probability` counts it."""

    tokens: list[int] = field(default_factory=list)
    ended: bool = False
    log_probability: float = 0.0
    noted: list[tuple[NDArray[numpy.int32], NDArray[numpy.float32]]] = field(default_factory=list, compare=False)

    def likeliest(self) -> Likeliest:
        """The tokens that the prompt asked to have noted, at every place up to the end token's."""
        tokens, shares = zip(*self.noted, strict=True)
        return Likeliest(numpy.stack(tokens), numpy.stack(shares))


def decode(
    backbone: Backbone,
    prompts: Sequence[Prompt],
    end: int,
    *,
    top_k: int = 1,
    progress: Ticker = quiet,
) -> list[Continuation]:
    def work(share: Sequence[Prompt]) -> list[Continuation]:
        rows = [Decoding(prompt, end, backbone.max_length) for prompt in share]
        head, done = backbone.head() if backbone.packs else None, 0

        def tick(finished: int) -> None:
            progress(done + finished, len(rows))

        for batch in _batches(backbone, [row for row in rows if not row.finished]):
            if head:
                _decode_packed(backbone, head, batch, top_k, tick)
            else:
                decode_plainly(backbone, batch, top_k)
            done += len(batch)
            tick(0)
        return [row.result for row in rows]

    with backbone.inferring():
        return backbone.processes.map(work, prompts)


class Decoding:
    """A prompt while it is being continued."""

    def __init__(self, prompt: Prompt, end: int, max_length: int) -> None:
        self.prompt, self.end, self.result = prompt.tokens, end, Continuation()
        self.room = min(prompt.most_new_tokens, max_length - len(prompt.tokens))
        self.inner_ends, self.noted = prompt.inner_ends, prompt.noted
        self.random = numpy.random.default_rng(prompt.seed)

    @property
    def finished(self) -> bool:
        return self.result.ended or len(self.result.tokens) >= self.room

    @property
    def cached(self) -> int:
        """The row's tokens in the cache, which are all but its newest."""
        return len(self.prompt) + len(self.result.tokens) - 1

    def abandon(self) -> None:
        self.room = 0

    def add(self, token: int, log_probability: float) -> None:
        self.result.log_probability += log_probability
        if token == self.end and self.result.tokens.count(token) >= self.inner_ends:
            self.result.ended = True
        else:
            self.result.tokens.append(token)


def _batches(backbone: Backbone, rows: list[Decoding]) -> Iterator[list[Decoding]]:
    """Rows of like length, as many as the cache has room for. Without packing, rows of one length."""
    rows = sorted(rows, key=lambda row: len(row.prompt))
    for _, alike in groupby(rows, key=lambda row: 0 if backbone.packs else len(row.prompt)):
        batch: list[Decoding] = []
        for row in alike:
            size = (len(batch) + 1) * (len(row.prompt) + row.room) * backbone.cache_bytes_per_token
            if batch and (size > CACHE_BYTES or len(batch) == (_MOST_ROWS if backbone.packs else 32)):
                yield batch
                batch = []
            batch.append(row)
        yield batch


def choose(logits: Tensor, rows: list[Decoding], top_k: int) -> Tensor:
    """Give each unfinished row its next token."""
    best, tokens = logits.topk(min(top_k, logits.shape[1]))
    if top_k > 1:
        draws = upload([[row.random.random()] for row in rows], logits.device, torch.float32)
        place = (best.softmax(-1).cumsum(-1)[:, :-1] < draws).sum(-1, keepdim=True)
        tokens = tokens.gather(1, place)
    log_shares = logits.log_softmax(-1)
    _note(log_shares, rows)
    chances = log_shares.gather(1, tokens)
    for row, token, chance in zip(rows, tokens[:, 0].tolist(), chances[:, 0].tolist(), strict=True):
        if not row.finished:
            row.add(token, chance)
    return tokens


def _note(log_shares: Tensor, rows: list[Decoding]) -> None:
    if most := max(row.noted for row in rows):
        best = Likeliest.of(log_shares, most)
        for row, tokens, shares in zip(rows, best.tokens, best.shares, strict=True):
            if row.noted and not row.finished:
                row.result.noted.append((tokens[: row.noted], shares[: row.noted]))


def _decode_packed(
    backbone: Backbone, head: Head, rows: list[Decoding], top_k: int, tick: Callable[[int], None]
) -> None:
    device, total, prompts = backbone.device, len(rows), [row.prompt for row in rows]
    cache = Cache(total, max(map(len, prompts)), device)
    for group in within_budget(prompts, backbone.token_budget):
        packed = pack([prompts[index] for index in group])
        plan, ends = PromptPlan(packed, device), list(dict.fromkeys(path[-1] for path in packed.paths))
        with backbone.reading(packed, ends, plan) as hidden:
            logits = head.logits(hidden)[[ends.index(path[-1]) for path in packed.paths]]
        choose(logits, [rows[index] for index in group], top_k)
        cache.fill(upload(group, device), upload([len(path) for path in packed.paths], device), plan)
    while going := [index for index, row in enumerate(rows) if not row.finished]:
        if len(going) < len(rows):
            rows = [rows[index] for index in cache.keep(going, max(rows[index].cached for index in going))]
        tick(total - len(rows))
        hidden = backbone.run(upload([row.result.tokens[-1] for row in rows], device), cache.positions, cache)
        cache.advance()
        choose(head.logits(hidden), rows, top_k)


def decode_plainly(backbone: Backbone, rows: list[Decoding], top_k: int) -> None:
    """Let the model keep its own kind of cache in `generate`, and make it follow our choice of tokens."""

    def follow(so_far: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter_(1, choose(logits.float(), rows, top_k), 0)

    def all_finished(so_far: Tensor, logits: Tensor, **ignored: object) -> Tensor:
        return torch.full((len(rows),), all(row.finished for row in rows), device=so_far.device)

    prompts = upload([row.prompt for row in rows], backbone.device)
    backbone.model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        logits_processor=[follow],
        do_sample=False,
        eos_token_id=-1,
        pad_token_id=0,
        max_new_tokens=max(row.room for row in rows),
        stopping_criteria=[all_finished],
    )
