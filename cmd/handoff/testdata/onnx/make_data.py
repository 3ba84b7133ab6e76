"""Writes the generated data of the sweeps that are exported as ONNX into the working folder."""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)


def table(rows: int) -> pd.DataFrame:
    x, y, site = random.normal(size=rows), random.normal(size=rows), random.choice(["north", "south", "west"], rows)
    words = np.array(["no", "yes"])
    return pd.DataFrame(
        {
            "x": (2000 + 3 * x).round(2),
            "site": site,
            "y": np.where(random.random(rows) < 0.05, np.nan, y.round(3)),
            "note": [f"{'up' if a > 0 else 'down'} {'left' if b > 0 else 'right'} {s}" for a, b, s in zip(x, y, site, strict=True)],
            "ill": words[(x + x * y + random.normal(size=rows) / 2 > 0).astype(int)],
            "old": words[(y + random.normal(size=rows) > 0).astype(int)],
            "grade": np.digitize(x + y + random.normal(size=rows) / 2, [-0.7, 0.7]),
        }
    )


def log(rows: int) -> pd.DataFrame:
    hard = random.uniform(-1, 1, rows)
    columns: dict[str, object] = {"length": hard + random.normal(size=rows) / 4, "prompt": np.where(hard > 0, "prove it", "say hi")}
    chance = {}
    for name, skill, price in (("tiny", 0, 1), ("org/small", 0.7, 2), ("medium", 1.5, 6), ("large", 3, 30)):
        chance[name] = 1 / (1 + np.exp(2 * hard - skill + random.normal(size=rows)))
        columns |= {f"{name}.correct": random.random(rows) < chance[name], f"{name}.cost": price}
    p = chance["tiny"]
    columns["tiny.probabilities"] = np.stack([0.34 + 0.66 * p, 0.495 * (1 - p), 0.165 * (1 - p)], 1).tolist()
    columns["tiny.uncertainty"] = (1 - p).round(1)
    columns["org/small.token_logprobs"] = np.stack([np.log(chance["org/small"]), -random.integers(0, 8, rows) / 64], 1).tolist()
    columns["medium.logprob"] = np.log(chance["medium"]).round(1)  # many ties, at numbers that float32 lacks
    return pd.DataFrame(columns)


def main() -> None:
    for split, rows in (("train", 1500), ("test", 300)):
        frame = table(rows)
        if split == "test":
            frame.loc[0, "site"] = "east"
        frame.to_csv(f"{split}.csv", index=False)
        logits = np.outer((frame.x - 2000) / 3, [-1, 0, 1]) + [0, 0.5, 0]
        np.save(f"theirs-{split}.npy", np.exp(logits) / np.exp(logits).sum(1, keepdims=True))
        sure = (np.exp(logits).max(1) / np.exp(logits).sum(1)).round(2)
        pd.DataFrame({"prediction": logits.argmax(1), "confidence": sure}).to_csv(f"sure-{split}.csv", index=False)
        log(rows).to_json(f"{split}.jsonl", orient="records", lines=True)
        labels = np.arange(rows) % 3
        tint = 12 * np.eye(3)[labels] + 10 * random.normal(size=(rows, 3))
        np.save(f"{split}_x.npy", (random.uniform(90, 150, (rows, 8, 8, 3)) + tint[:, None, None]).astype(np.uint8))
        np.save(f"{split}_y.npy", labels)


if __name__ == "__main__":
    main()
