"""`run.eval` beside one padded call of transformers' `generate` per setting, on SmolLM2."""

import json
import sys
from pathlib import Path

import torch
import transformers

import minigpt
from benchmarks.measure import duration, heading, row, time_calls

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = Path(__file__).parent.parent / "examples" / "questions.jsonl"
SETTINGS = [{"temperature": 0.3}, {"temperature": 0.7}, {"temperature": 1.2, "min_p": 0.1}]
SAMPLES, CHARACTERS, TOKENS = 8, 128, 32  # an English token has about four characters


def main(rounds: int) -> None:
    questions = [json.loads(line) for line in QUESTIONS.read_text(encoding="utf-8").splitlines()[:32]]
    run = minigpt.load(f"hf:{MODEL}", chat=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chats = [[{"role": "user", "content": question["prompt"]}] for question in questions]

    def ours() -> None:
        run.eval(questions, SETTINGS, SAMPLES, CHARACTERS)

    def theirs() -> None:
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        for setting in SETTINGS:
            model.generate(
                **inputs, **setting, do_sample=True, top_k=0, num_return_sequences=SAMPLES, max_new_tokens=TOKENS
            )

    heading(f"{len(questions)} questions, {SAMPLES} samples, {len(SETTINGS)} settings", "eval", "generate", "Faster by")
    own, peer = time_calls(ours, theirs, rounds=rounds, warm_up=False)
    row(duration(own), duration(peer), f"**{peer / own:.1f}×**")


if __name__ == "__main__":
    main(rounds=int(sys.argv[1]) if sys.argv[1:] else 3)
