"""Logits to text: the stages, the sampler, generation, beam search and explanation."""
