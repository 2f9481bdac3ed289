# Over language.yaml, for a language in which the last token alone decides the next one's probabilities.
model:
  layers: 1
  heads: 2
