"""A small research project. What it trains with comes from a wheel of its own, since tests have no network."""

import zipfile

LIBRARY = '''
import math, random

def points(count, seed):
    """Two classes, either side of a line."""
    draw = random.Random(seed)
    pairs = [(draw.gauss(0, 1), draw.gauss(0, 1)) for _ in range(count)]
    return [((x, y, 1), 2 * x - y > 0.5) for x, y in pairs]

def chance(weights, inputs):
    return 1 / (1 + math.exp(-sum(w * x for w, x in zip(weights, inputs))))

def fit(examples, rate, epochs):
    """Logistic regression, by stochastic gradient descent."""
    weights = [0.0] * 3
    for inputs, label in examples * epochs:
        error = label - chance(weights, inputs)
        weights = [w + rate * error * x for w, x in zip(weights, inputs)]
    return weights

def accuracy(weights, examples):
    return sum((chance(weights, inputs) > 0.5) == label for inputs, label in examples) / len(examples)

def main():
    print("tinyfit 1.0")
'''

TRAIN = """
import json, os, pathlib, tinyfit

index = int(os.environ.get("GSHARE_ARRAY_INDEX", 1))
examples = tinyfit.points({"small": 300}[os.environ["DATA"]], seed=index)
weights = tinyfit.fit(examples, rate=index / 20, epochs=5)
pathlib.Path("checkpoints/model.json").write_text(json.dumps(weights))
result = {"accuracy": tinyfit.accuracy(weights, tinyfit.points(500, seed=0)), "library": tinyfit.__file__}
result["saw"] = " ".join(sorted(os.listdir()))
pathlib.Path(os.environ["GSHARE_OUTPUT"], "result.json").write_text(json.dumps(result))
"""

REPORT = """
import json, os, pathlib

found = pathlib.Path(os.environ["GSHARE_INPUT"]).glob("*/result.json")
pathlib.Path("results").mkdir()
pathlib.Path("results/all.json").write_text(json.dumps({p.parent.name: json.loads(p.read_text()) for p in found}))
"""


def write(folder):
    files = {
        "train.py": TRAIN,
        "report.py": REPORT,
        "requirements.txt": "--no-index\n--find-links wheels\ntinyfit==1.0\n",
        ".gitignore": ".env\n*.json\nresults/\noutputs/\n",
        ".env": "KEY=not for the cluster",
        "checkpoints/old.json": "[]",
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    (folder / "wheels").mkdir()
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: tinyfit\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\ntinyfit = tinyfit:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / "wheels/tinyfit-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tinyfit.py", LIBRARY)
        for name, text in about.items():
            wheel.writestr(f"tinyfit-1.0.dist-info/{name}", text)
