description: The likeliest first letter, p, does not start the likeliest word, melon.
prompt: "."
phrases:
  "melon.": 40
  "pear.": 18
  "plum.": 16
  "papaya.": 14
  "pomelo.": 12
