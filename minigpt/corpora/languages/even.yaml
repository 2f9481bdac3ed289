description: Ones come in pairs, so no fixed number of tokens is enough to tell the state.
prompt: "0"
states:
  rest:
    - {emit: "0", to: rest, p: 0.5}
    - {emit: "1", to: owed, p: 0.5}
  owed:
    - {emit: "1", to: rest, p: 1}
