"""Every change of a model: planning it, making it, checking it, and committing it as a version."""
