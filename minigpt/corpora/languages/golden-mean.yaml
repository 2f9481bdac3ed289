description: Fair coin flips, except that a 0 is never followed by a 0.
prompt: "1"
states:
  free:
    - {emit: "1", to: free, p: 0.5}
    - {emit: "0", to: forced, p: 0.5}
  forced:
    - {emit: "1", to: free, p: 1}
