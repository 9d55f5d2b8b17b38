"""The methods: their recipes, and one file for each part. Importing them needs no torch."""
