"""`aqf-rq-plus` without each of its refinements in turn."""

from askfirst.extend import (
    RECIPES,
    Anchor,
    FrozenEmbeddings,
    LabelCues,
    QuestionCues,
    Rehearsal,
    SoftTargets,
    generated,
    register_recipe,
)

_PLUS = RECIPES["aqf-rq-plus"]

# A label's cue includes its question.
register_recipe(_PLUS.without("", QuestionCues).replacing("without-from-question", LabelCues(cued=False)))
register_recipe(_PLUS.without("without-soft-targets", SoftTargets))
register_recipe(_PLUS.replacing("without-pool", Rehearsal(generated)))
register_recipe(_PLUS.without("without-from-label", LabelCues))
register_recipe(_PLUS.without("without-still-words", FrozenEmbeddings))
register_recipe(_PLUS.without("without-anchor", Anchor))
