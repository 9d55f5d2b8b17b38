"""Grids of runs, the cache of their stages, their result files and the published figures."""
