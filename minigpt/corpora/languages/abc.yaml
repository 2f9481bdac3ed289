description: After AB comes C 60% of the time, and D 40%.
prompt: AB
phrases:
  ABC: 0.6
  ABD: 0.4
