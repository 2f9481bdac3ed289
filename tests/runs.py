"""What a run folder holds, in a form that can be compared."""

from collections import defaultdict
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader


def events(folder):
    """Every (step, value) of each tag, as the files have them, with nothing purged."""
    found = defaultdict(list)
    files = Path(folder).glob("events.out.tfevents.*")  # then the time, host, process and a counter
    for file in sorted(files, key=lambda file: (int(file.name.split(".")[3]), int(file.suffix[1:]))):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                content = {
                    "simple_value": value.simple_value,
                    "image": value.image.encoded_image_string,
                    "tensor": b"".join(value.tensor.string_val),
                }.get(value.WhichOneof("value"))
                found[value.tag].append((event.step, content))
    return dict(found)


def outcome(folder):
    """All that must be the same, however often a run was stopped."""
    folder = Path(folder)
    curves = {tag: points for tag, points in events(folder).items() if not tag.startswith(("_hparams_", "custom_"))}
    curves["train/tokens_per_second"] = [step for step, _ in curves.get("train/tokens_per_second", [])]
    result = {"samples": (folder / "samples.jsonl").read_text(), **curves}
    for name in ("last", "best"):
        weights = torch.load(folder / f"checkpoints/{name}.ckpt", weights_only=True)["state_dict"]
        result[name] = {key: weight.numpy().tobytes() for key, weight in weights.items()}
    result["files"] = sorted(f.name for f in folder.rglob("*") if "tfevents" not in f.name and f.name != ".lock")
    return result


def differences(a, b):
    a, b = outcome(a), outcome(b)
    return sorted(key for key in a.keys() | b.keys() if a.get(key) != b.get(key))
