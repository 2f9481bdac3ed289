description: Two random bits and then their XOR, with nothing to mark where a triple starts.
prompt: "0110"
phrases:
  "000": 1
  "011": 1
  "101": 1
  "110": 1
