"""Scoring on test examples, and the forgetting guard."""
