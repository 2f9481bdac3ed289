"""Shows what a sampler does: each stage's effect on one token, with a sentence that says why."""
