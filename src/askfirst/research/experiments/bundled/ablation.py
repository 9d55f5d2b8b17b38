"""`aqf-rq-plus` without each of its refinements in turn."""

from dataclasses import asdict, replace

from askfirst.extend import RECIPES, Recipe, Refinements, register_recipe

_PLUS = RECIPES["aqf-rq-plus"]

for _field, _off in asdict(Refinements()).items():
    _rest = replace(_PLUS.refinements, **{_field: _off})
    register_recipe(Recipe(f"without-{_field.replace('_', '-')}", _PLUS.format, _PLUS.parts, refinements=_rest))
