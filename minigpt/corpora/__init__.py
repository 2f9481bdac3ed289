"""What a model learns: languages and their truth, texts, and tokenizers."""
