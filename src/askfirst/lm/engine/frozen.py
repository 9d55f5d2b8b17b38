"""Freezing a model's lower layers, so that training needs no backward pass through them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile

from askfirst.lm.engine.backbone import Backbone


@contextmanager
def freezing(backbone: Backbone, layers: int) -> Iterator[None]:
    """A block in which the first `layers` get no gradient, and word embeddings only one from the output layer."""
    with ExitStack() as undo:
        if layers:
            words, above = backbone.model.get_input_embeddings(), set(backbone.layers[layers:].parameters())
            for weight in takewhile(lambda weight: weight not in above, backbone.model.base_model.parameters()):
                if weight is not words.weight:
                    undo.callback(weight.requires_grad_, weight.requires_grad)
                    weight.requires_grad_(False)
            undo.enter_context(words.register_forward_hook(lambda module, inputs, output: output.detach()))
        yield
