"""One version of a model, made ready to answer. `Learner` and the server both ask through it."""

from askfirst.answering.asking import Asking, Query
from askfirst.data import Example
from askfirst.data.markup import visible_text
from askfirst.events import Listener
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.label_memory import MEMORY_STATE
from askfirst.methods.recipe import Recipe
from askfirst.methods.recipes import recipe_for
from askfirst.records import History
from askfirst.training.part import answer_reviser


class Answerer:
    """Takes over `model` and freezes it, so that it answers faster and can no longer learn or be saved."""

    def __init__(self, version: str | None, history: History, model: LanguageModel) -> None:
        self.version, self.history, self.model = version, history, model
        # Without its plug-in, a method would answer differently from what was scored, so that is refused here.
        stage = last_recipe(model).stage([], model.settings, max(len(history.stages) - 1, 0))
        self.reviser = answer_reviser(stage.acting, model)
        if model.has_weights:
            model.backbone.prepare_for_inference(model.runtime.hardware.int8)

    def query(
        self, context: str, question: str | None, task: str | None, top: int = 0, abstain: float = 0.0, number: int = 1
    ) -> Query:
        """What a user means. To ask the question of a model's only task, or none, is to name that task."""
        history = self.history
        asked = Example(history.question(question, task), visible_text(context), ("",))
        only = history.tasks[0] if [one.question for one in history.tasks] == [asked.question] else None
        return Query(asked, only if task is None else history.task(task), top, abstain, number)

    def asking(self, listener: Listener) -> Asking:
        return Asking(self.model, self.reviser, listener)


def last_recipe(model: LanguageModel) -> Recipe:
    """The method that the model's last stage really had."""
    return recipe_for(model.settings, with_memory=MEMORY_STATE in model.state)
