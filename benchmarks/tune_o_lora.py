"""The candidates for the settings of `o-lora`, as a plug-in of tune_o_lora.toml."""

from itertools import product

from askfirst.extend import Recipe, register_recipe
from askfirst.methods.orthogonal_adapters import OrthogonalAdapters

for rank, weight, pace in product((8, 32), (0.005, 0.05, 0.5), (0.5, 1.5, 5, 15)):
    register_recipe(Recipe(f"rank-{rank}-weight-{weight}-pace-{pace}", parts=[OrthogonalAdapters(rank, weight, pace)]))
