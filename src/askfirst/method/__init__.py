"""What the paper says: recipes, layouts, the objective, replay and distillation. No file I/O."""
