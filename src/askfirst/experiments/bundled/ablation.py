"""`aqf-rq-plus` without each of its refinements in turn."""

from dataclasses import asdict, replace

from askfirst.method.recipes import RECIPES, Refinements, register_recipe

_PLUS = RECIPES["aqf-rq-plus"]

for _field, _off in asdict(Refinements()).items():
    _rest = replace(_PLUS.refinements, **{_field: _off})
    register_recipe(replace(_PLUS, name=f"without-{_field.replace('_', '-')}", refinements=_rest))
