"""A language model with its tokenizer, layout and adapters. It answers questions, and it writes samples."""
