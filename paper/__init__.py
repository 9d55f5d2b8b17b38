"""The code that builds docs/results.md and the README's plot from results/. It is no part of the package."""
