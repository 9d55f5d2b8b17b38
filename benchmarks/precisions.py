"""Greedy decoding in each precision, taking turns in one process.

    python -m benchmarks.precisions [--base openai-community/gpt2] [--threads 1] [--turns 5]

Times are the median CPU seconds of a turn. With one thread, other work on the machine changes them little.
The error is the mean distance of a token's log-probability from that in fp32.
"""

import argparse
import json
import time
from itertools import islice
from statistics import median

import torch

from askfirst.data import load_task
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.decoding import decode
from askfirst.lm.engine.hardware import choose_hardware, keep_freed_memory
from askfirst.lm.engine.likelihood import token_log_probabilities
from askfirst.lm.engine.loading import load_pretrained
from askfirst.lm.engine.sequences import Prompt

BATCH_SIZES = (1, 16)
NEW_TOKENS = 8
PRECISIONS = ("fp32", "bf16", "int8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base", default="openai-community/gpt2")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    keep_freed_memory()
    backbones = {}
    for precision in PRECISIONS:
        hardware = choose_hardware("cpu", precision, may_only_answer=True)
        model, tokenizer = load_pretrained(given.base)
        backbones[precision] = Backbone(model, hardware)
        backbones[precision].prepare_for_inference(hardware.int8)
    texts = (tuple(tokenizer.encode(row.context)) for row in load_task("sst").test)
    pairs = [(text[:1], text[1:]) for text in islice(texts, 24)]
    found = {
        precision: torch.tensor([value for row in token_log_probabilities(backbone, pairs) for value in row])
        for precision, backbone in backbones.items()
    }
    for precision, own in found.items():
        print(
            json.dumps(
                {"precision": precision, "log_probability_error": round(float((own - found["fp32"]).abs().mean()), 3)}
            )
        )
    for size in BATCH_SIZES:
        seconds: dict[str, list[float]] = {precision: [] for precision in backbones}
        for _ in range(1 + given.turns):
            # New texts bring new shapes, for which a kernel may have to be compiled.
            prompts = [Prompt(next(texts), NEW_TOKENS) for _ in range(size)]
            for precision, backbone in backbones.items():
                started = time.process_time()
                decode(backbone, prompts, end=-1)
                seconds[precision].append(time.process_time() - started)
        usual = {precision: median(times[1:]) for precision, times in seconds.items()}
        for precision, own in usual.items():
            figures = {"seconds": round(own, 3), "speed_to_fp32": round(usual["fp32"] / own, 2)}
            print(json.dumps({"batch": size, "precision": precision} | figures), flush=True)


if __name__ == "__main__":
    main()
