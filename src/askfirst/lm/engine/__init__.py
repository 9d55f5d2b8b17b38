"""How it runs fast. The engine sees tokens, targets and weights, and knows nothing of tasks or methods."""
