"""Checksums, derived seeds and TOML files."""
