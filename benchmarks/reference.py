"""The paper's objective written plainly, as three padded passes. Tests and benchmarks compare the fast path to this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from askfirst.training.objective import Item

IGNORED = -100


@dataclass(frozen=True)
class Reference:
    sep: int
    ans: int
    end: int
    question_first: bool = True
    lm_weight: float = 0.25
    rq_weight: float = 0.2
    marker_weight: float = 1.0

    def loss(self, model: Any, batch: Sequence[Item], teacher: Any = None) -> Tensor:
        qa, lm, rq = [], [], []
        for item in batch:
            question, context, answer = item.example.question, item.example.context, item.example.answer
            first, second = (question, context) if self.question_first else (context, question)
            text = [*first, self.sep, *second, self.ans, *answer, self.end]
            qa.append((text, len(answer) + 1, item.replayed))
            lm.append(([*item.begin, *text], len(text), item.replayed))
            if item.replayed:
                rq.append(([*item.begin, *question], len(question), True))
        terms = [(1.0, qa), (self.lm_weight, lm), (self.rq_weight, rq)]
        return sum(weight * self._mean(model, rows, teacher) for weight, rows in terms if weight and rows)

    def _mean(self, model: Any, rows: list[tuple[list[int], int, bool]], teacher: Any) -> Tensor:
        """Each row is (tokens, how many at the end are targets, whether it is replayed)."""
        width = max(len(tokens) for tokens, _, _ in rows) - 1
        inputs, targets = torch.zeros(len(rows), width, dtype=torch.long), torch.full((len(rows), width), IGNORED)
        for index, (tokens, count, _) in enumerate(rows):
            inputs[index, : len(tokens) - 1] = torch.tensor(tokens[:-1])
            targets[index, len(tokens) - 1 - count : len(tokens) - 1] = torch.tensor(tokens[-count:])
        inputs, targets = inputs.to(model.device), targets.to(model.device)
        logits = model(inputs, use_cache=False).logits
        losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none").view_as(targets)
        if teacher is not None:
            with torch.no_grad():
                wanted = (teacher(inputs, use_cache=False).logits / 2).softmax(-1)
            divergence = functional.kl_div((logits / 2).log_softmax(-1), wanted, reduction="none").sum(-1) * 4
            replayed = torch.tensor([[replayed] for _, _, replayed in rows], device=model.device)
            losses = torch.where(replayed, losses, divergence)
        weights = torch.where((targets == self.sep) | (targets == self.ans), self.marker_weight, 1.0)
        weights = weights * (targets != IGNORED)
        return (losses * weights).sum() / weights.sum()
