"""Reading users' files: bytes, then records, then examples."""
