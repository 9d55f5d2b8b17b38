"""The decoder, batched and cached: greedy for answers, top-k for samples."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy
import torch
from numpy.typing import NDArray
from torch import Tensor

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.cache import Cache, MixedPlan, PromptPlan
from askfirst.lm.engine.likelihood import Likeliest
from askfirst.lm.engine.packing import Packed, common_length, pack, upload, within_budget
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
        tokens, probs = zip(*self.noted, strict=True)
        return Likeliest(numpy.stack(tokens), numpy.stack(probs))


def decode(
    backbone: Backbone,
    prompts: Sequence[Prompt],
    end: int,
    *,
    top_k: int = 1,
    progress: Ticker = quiet,
) -> list[Continuation]:
    """Continue all the prompts, in batches that the processes share."""

    def work(share: Sequence[Prompt]) -> list[Continuation]:
        rows = [Decoding(prompt, end, backbone.max_length) for prompt in share]
        with backbone.inferring():
            decoder, done = Decoder(backbone, top_k), 0
            for batch in _batches(backbone, [row for row in rows if not row.finished]):
                decoder.step(batch)
                done += len(batch)
                while decoder.rows:
                    progress(done - len(decoder.rows), len(rows))
                    decoder.step()
                progress(done, len(rows))
        return [row.result for row in rows]

    return backbone.processes.map(work, prompts)


class Decoding:
    """A prompt while it is being continued."""

    def __init__(self, prompt: Prompt, end: int, max_length: int) -> None:
        self.prompt, self.end, self.result = prompt.tokens, end, Continuation()
        self.room = min(prompt.most_new_tokens, max_length - len(prompt.tokens))
        self.inner_ends, self.noted, self.matcher = prompt.inner_ends, prompt.noted, prompt.matcher
        self.rng = numpy.random.default_rng(prompt.seed)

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
            if self.matcher:
                self.matcher.consume_token(token)


class Decoder:
    """The `rows` under way, with their cache. Rows may join at any step, and leave once they are finished."""

    def __init__(self, backbone: Backbone, top_k: int = 1) -> None:
        self._backbone, self._top_k, self._cache = backbone, top_k, Cache(backbone.device)
        self.rows: list[Decoding] = []
        if backbone.packs:
            self._head = backbone.head()

    def step(self, new: Sequence[Decoding] = ()) -> None:
        """Give every row a token, under `inferring`. A model that cannot be packed finishes the new ones at once."""
        if not self._backbone.packs:
            _generate(self._backbone, new, self._top_k)
            return
        if new:
            self._prefill(new)
        else:
            newest = upload([row.result.tokens[-1] for row in self.rows], self._backbone.device)
            hidden = self._backbone.run(newest, self._cache.positions, self._cache)
            self._cache.advance()
            _choose(self._head.logits(hidden), self.rows, self._top_k)
        going = [index for index, row in enumerate(self.rows) if not row.finished]
        if len(going) < len(self.rows):
            longest = max((self.rows[index].cached for index in going), default=0)
            self.rows = [self.rows[index] for index in self._cache.keep(going, longest)]

    def _prefill(self, new: Sequence[Decoding]) -> None:
        """Read the prompts into the cache, a token budget at a time. The rows under way share the first pass."""
        prompts, old = [row.prompt for row in new], self.rows
        for number, group in enumerate(within_budget(prompts, self._backbone.token_budget)):
            plan = self._read([] if number else old, [new[index] for index in group])
            if not number:
                self._cache.extend(list(map(len, prompts)))
            self._cache.fill([len(old) + index for index in group], plan)
        self.rows = [*old, *new]

    def _read(self, old: list[Decoding], new: list[Decoding]) -> PromptPlan:
        """One pass over the old rows' newest tokens and the new rows' prompts, which gives each row a token."""
        tree = pack([row.prompt for row in new])
        plan, known = PromptPlan(tree, self._backbone.device), _known_nodes(tree, old, new)
        fresh = [node for node in range(len(tree.tokens)) if node not in known]
        tokens = [row.result.tokens[-1] for row in old] + [tree.tokens[node] for node in fresh]
        positions = [row.cached for row in old] + [tree.positions[node] for node in fresh]
        ends = [*range(len(old)), *(len(old) + bisect_left(fresh, path[-1]) for path in tree.paths)]
        # Rows with the same prompt share its logits.
        distinct = list(dict.fromkeys(ends))
        mixed = MixedPlan(self._cache, plan, fresh, known) if old else plan
        with self._backbone.reading(Packed(tokens, positions, []), distinct, mixed) as hidden:
            _choose(self._head.logits(hidden)[list(map(distinct.index, ends))], old + new, self._top_k)
        if old:
            self._cache.advance()
        return plan


def _known_nodes(prompts: Packed, old: list[Decoding], new: list[Decoding]) -> dict[int, tuple[int, int]]:
    """The nodes that a row under way has too, as it does a shared question, each with that row and its position."""
    known: dict[int, tuple[int, int]] = {}
    for path, row in zip(prompts.paths, new, strict=True):
        common = ((common_length(row.prompt, one.prompt), at) for at, one in enumerate(old))
        length, source = max(common, default=(0, 0))
        known |= {node: (source, position) for position, node in enumerate(path[:length])}
    # A prompt's last token must be run for its logits.
    ends = {path[-1] for path in prompts.paths}
    return {node: place for node, place in known.items() if node not in ends}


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


def _choose(logits: Tensor, rows: Sequence[Decoding], top_k: int) -> Tensor:
    """Give each unfinished row its next token."""
    best, tokens = _allowed(logits, rows).topk(min(top_k, logits.shape[1]))
    if top_k > 1:
        draws = upload([[row.rng.random()] for row in rows], logits.device, torch.float32)
        place = (best.softmax(-1).cumsum(-1)[:, :-1] < draws).sum(-1, keepdim=True)
        tokens = tokens.gather(1, place)
    log_probs = logits.log_softmax(-1)
    _note(log_probs, rows)
    chosen = log_probs.gather(1, tokens)
    for row, token, log_probability in zip(rows, tokens[:, 0].tolist(), chosen[:, 0].tolist(), strict=True):
        if not row.finished:
            row.add(token, log_probability)
    return tokens


def _allowed(logits: Tensor, rows: Sequence[Decoding]) -> Tensor:
    """The logits without the tokens that a row's grammar forbids."""
    if not any(row.matcher for row in rows):
        return logits
    forbidden = numpy.zeros(logits.shape, bool)
    for own, row in zip(forbidden, rows, strict=True):
        if row.matcher and not row.finished:
            own[:] = numpy.frombuffer(row.matcher.compute_logit_bias(), numpy.uint8, len(own)) == 0
    return logits.masked_fill(torch.from_numpy(forbidden).to(logits.device), -torch.inf)


def _note(log_probs: Tensor, rows: Sequence[Decoding]) -> None:
    if most := max(row.noted for row in rows):
        best = Likeliest.of(log_probs, most)
        for row, tokens, probs in zip(rows, best.tokens, best.probabilities, strict=True):
            if row.noted and not row.finished:
                row.result.noted.append((tokens[: row.noted], probs[: row.noted]))


def _generate(backbone: Backbone, rows: Sequence[Decoding], top_k: int) -> None:
    """Let the model keep its own kind of cache in `generate`, and make it follow our choice of tokens."""

    def follow(so_far: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter_(1, _choose(logits.float(), rows, top_k), 0)

    def all_finished(so_far: Tensor, logits: Tensor, **ignored: object) -> Tensor:
        return torch.full((len(rows),), all(row.finished for row in rows), device=so_far.device)

    prompts = upload([row.prompt for row in rows], backbone.device)
    backbone.model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        logits_processor=[follow],
        do_sample=False,
        eos_token_id=None,
        pad_token_id=0,
        max_new_tokens=max(row.room for row in rows),
        stopping_criteria=[all_finished],
    )
