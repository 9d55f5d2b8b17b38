"""From the memory and the weights to one answer, for `ask`, `eval`, the guard and the server."""
