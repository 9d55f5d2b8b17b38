"""Tables, plots and pages, made from runs' result files alone. Nothing here imports torch."""
