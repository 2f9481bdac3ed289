"""What a JSON schema adds to a step of SmolLM2, and how memory grows with the particles."""

import sys
from functools import partial
from pathlib import Path

import minigpt
from benchmarks.measure import MINIGPT, duration, heading, row, time_calls, time_commands
from minigpt.decoding.sample import Length
from minigpt.searches.writing import Writer

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Describe some large cities in JSON."
CITY = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "people": {"type": "integer", "maximum": 10**8}},
    "required": ["name", "people"],
    "additionalProperties": False,
}
SCHEMA = {"type": "array", "items": CITY, "minItems": 8}
STEPS = 40


def main() -> None:
    run = minigpt.load(MODEL, chat=True)
    heading(f"A schema on SmolLM2, over {STEPS} steps", "Batch", "A step", "With the schema", "Added")
    for batch in (1, 8):
        endless = minigpt.Sampler(logit_bias=dict.fromkeys(run.prepare(PROMPT).ends, -100))
        writers = [
            Writer(run.as_model(), run.prepare(PROMPT), sampler, Length(tokens=STEPS))
            for sampler in (endless, minigpt.Sampler(json_schema=SCHEMA))
        ]
        free, masked = time_calls(*(partial(writer.write, batch) for writer in writers), rounds=7)
        row(batch, duration(free / STEPS), duration(masked / STEPS), f"**{masked / free - 1:+.1%}**")

    if sys.platform != "win32":
        heading("Power sampling of 60 characters on SmolLM2", "Particles", "Time", "Peak memory")
        for particles in (2, 64, 128, 256):
            flags = ["--chat", "--prompt", PROMPT, "--length", 60, "--power", 1.2, "--particles", particles]
            (cost,) = time_commands([*MINIGPT, "sample", MODEL, *flags], folder=Path(), rounds=1)
            row(particles, duration(cost.seconds), f"{cost.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
