"""`rebase`: every task moves to another base, taught from examples that the old model writes."""
