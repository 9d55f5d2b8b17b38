"""One contender in a process of its own, since the peers need other libraries. It prints its figures as JSON.

    python -m benchmarks.labels.contenders NAME FOLDER [TEXT]

With a TEXT, it only loads what it has saved in FOLDER, and answers that.
"""

import json
import pickle
import sys
import time
from pathlib import Path
from statistics import fmean, median

ENCODER = "sentence-transformers/all-MiniLM-L12-v2"


class Askfirst:
    def __init__(self, folder, saved=False):
        from askfirst import Learner

        self.learner = Learner.open(folder) if saved else Learner.create(folder, method="memory", device="cpu")

    def learn(self, texts, labels):
        from askfirst import Example, Task

        rows = [Example("Which?", text, label) for text, label in zip(texts, labels, strict=True)]
        self.learner.learn(Task("t", rows, answer_kind="record" if labels[0].startswith("{") else "text"))

    def answer(self, texts):
        return [found.answer for found in self.learner.ask_many(texts)]


class Regression:
    """sentence-transformers with scikit-learn's logistic regression."""

    def __init__(self, folder, saved=False):
        from sentence_transformers import SentenceTransformer
        from sklearn.linear_model import LogisticRegression

        self.file, self.encoder = (
            folder.with_suffix(".pickle"),
            SentenceTransformer(ENCODER, device="cpu", local_files_only=True),
        )
        self.model = pickle.loads(self.file.read_bytes()) if saved else LogisticRegression(C=30, max_iter=300)

    def learn(self, texts, labels):
        self.file.write_bytes(pickle.dumps(self.model.fit(self.encoder.encode(texts), labels)))

    def answer(self, texts):
        return self.model.predict(self.encoder.encode(texts)).tolist()


class Adaptive:
    """adaptive-classifier at its defaults, which on a CPU are ONNX Runtime, and int8 once it is saved and loaded."""

    def __init__(self, folder, saved=False):
        from adaptive_classifier import AdaptiveClassifier

        self.folder = str(folder)
        self.model = AdaptiveClassifier.load(self.folder) if saved else AdaptiveClassifier(ENCODER, device="cpu")
        assert self.model.use_onnx

    def learn(self, texts, labels):
        self.model.add_examples(texts, labels)

    def reloaded(self):
        self.model.save(self.folder)
        return Adaptive(self.folder, saved=True)

    def answer(self, texts):
        return [best[0][0] for best in self.model.predict_batch(texts, k=1)]


def measure(kind, folder):
    train, asked, single = json.loads((folder.parent / "rows.json").read_bytes())
    warm = kind(folder.with_name(f"{folder.name}-warm"))
    warm.learn(*(column[:100] for column in single))
    contender, started = kind(folder), time.perf_counter()
    contender.learn(*train)
    learned = len(train[0]) / (time.perf_counter() - started)
    contender = contender.reloaded() if hasattr(contender, "reloaded") else contender
    contender.answer(["Ready?"])
    started = time.perf_counter()
    answers = contender.answer(asked[0])
    answered, waits = len(answers) / (time.perf_counter() - started), []
    for text in single[0][100:]:
        started = time.perf_counter()
        contender.answer([text])
        waits.append(1000 * (time.perf_counter() - started))
    accuracy = 100 * fmean(given == label for given, label in zip(answers, asked[1], strict=True))
    return {"learned/s": learned, "answered/s": answered, "one, ms": median(waits), "accuracy": accuracy}


if __name__ == "__main__":
    chosen, where = {one.__name__: one for one in (Askfirst, Regression, Adaptive)}[sys.argv[1]], Path(sys.argv[2])
    print(json.dumps(chosen(where, saved=True).answer(sys.argv[3:]) if sys.argv[3:] else measure(chosen, where)))
