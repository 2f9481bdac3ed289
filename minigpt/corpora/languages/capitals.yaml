description: Four common facts, and three rare ones that a small corpus misses.
# Each rare country is one letter away from a common one, so a model that never saw it has a wrong answer ready.
prompt: "."
phrases:
  "France:Paris.": 250
  "Ireland:Dublin.": 250
  "Iran:Tehran.": 250
  "Zambia:Lusaka.": 250
  "Iceland:Reykjavik.": 1
  "Iraq:Baghdad.": 1
  "Gambia:Banjul.": 1
