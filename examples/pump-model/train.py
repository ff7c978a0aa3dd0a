"""Trains a small neural network on simulated pump readings, and writes model.json."""

import json
import math
import random
from pathlib import Path

HIDDEN = 8
MEAN = [1800.0, 4.0, 60.0]
SCALE = [600.0, 2.0, 15.0]


def reading(rng: random.Random) -> tuple[list[float], float]:
    """Speed, vibration and temperature, and 1 for a fault: too much of either for the speed."""
    rpm = rng.uniform(600, 3000)
    shakes, overheats = rng.random() < 0.25, rng.random() < 0.25
    vibration = rpm / 600 + rng.gauss(2.5 if shakes else 0, 0.3)
    temperature = 35 + rpm / 100 + rng.gauss(20 if overheats else 0, 2.5)
    return [rpm, vibration, temperature], float(shakes or overheats)


def train(rng: random.Random) -> dict[str, object]:
    """Plain gradient descent. The last weight of each unit is its bias."""
    hidden = [[rng.gauss(0, 0.5) for _ in range(len(MEAN) + 1)] for _ in range(HIDDEN)]
    output = [rng.gauss(0, 0.5) for _ in range(HIDDEN + 1)]
    for _ in range(50_000):
        values, label = reading(rng)
        inputs = [(x - mean) / scale for x, mean, scale in zip(values, MEAN, SCALE, strict=True)]
        inputs.append(1.0)
        middle = [max(0.0, dot(unit, inputs)) for unit in hidden] + [1.0]
        step = 0.01 * (label - 1 / (1 + math.exp(-dot(output, middle))))
        for index, unit in enumerate(hidden):
            if middle[index] > 0:
                unit[:] = [w + step * output[index] * x for w, x in zip(unit, inputs, strict=True)]
        output = [w + step * x for w, x in zip(output, middle, strict=True)]
    return {
        "mean": MEAN,
        "scale": SCALE,
        "hidden": [[round(w, 4) for w in unit] for unit in hidden],
        "output": [round(w, 4) for w in output],
    }


def dot(weights: list[float], values: list[float]) -> float:
    return sum(w * x for w, x in zip(weights, values, strict=True))


if __name__ == "__main__":
    Path(__file__).with_name("model.json").write_text(json.dumps(train(random.Random(1))) + "\n")
