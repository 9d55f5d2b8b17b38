"""The loop over stages, one stage, the objective and the batches. It knows parts only by their interface."""
