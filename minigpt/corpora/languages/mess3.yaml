description: Three sticky hidden states, each of which usually writes its own letter.
# Stay with 0.9 or move with 0.05, then emit the new state's letter with 0.85 or another with 0.075.
prompt: AA
states:
  A:
    - {emit: A, to: A, p: 0.765}
    - {emit: B, to: A, p: 0.0675}
    - {emit: C, to: A, p: 0.0675}
    - {emit: A, to: B, p: 0.00375}
    - {emit: B, to: B, p: 0.0425}
    - {emit: C, to: B, p: 0.00375}
    - {emit: A, to: C, p: 0.00375}
    - {emit: B, to: C, p: 0.00375}
    - {emit: C, to: C, p: 0.0425}
  B:
    - {emit: A, to: A, p: 0.0425}
    - {emit: B, to: A, p: 0.00375}
    - {emit: C, to: A, p: 0.00375}
    - {emit: A, to: B, p: 0.0675}
    - {emit: B, to: B, p: 0.765}
    - {emit: C, to: B, p: 0.0675}
    - {emit: A, to: C, p: 0.00375}
    - {emit: B, to: C, p: 0.00375}
    - {emit: C, to: C, p: 0.0425}
  C:
    - {emit: A, to: A, p: 0.0425}
    - {emit: B, to: A, p: 0.00375}
    - {emit: C, to: A, p: 0.00375}
    - {emit: A, to: B, p: 0.00375}
    - {emit: B, to: B, p: 0.0425}
    - {emit: C, to: B, p: 0.00375}
    - {emit: A, to: C, p: 0.0675}
    - {emit: B, to: C, p: 0.0675}
    - {emit: C, to: C, p: 0.765}
