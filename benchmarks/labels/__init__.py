"""The speed of labels and fields, beside the peers."""
