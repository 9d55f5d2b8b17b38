"""The model folder: versions, unfinished work, locking and export."""
