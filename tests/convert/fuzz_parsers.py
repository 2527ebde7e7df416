"""Mutate model files. Each must give a valid model or a TreeOpError, in bounded time and memory.

For a long run: python -m tests.convert.fuzz_parsers --minutes 20 [--seed N]
"""

import argparse
import contextlib
import functools
import json
import random
import re
import tempfile
import time
import tracemalloc
from pathlib import Path

import catboost as cb
import lightgbm as lgb
import onnx
import onnxruntime as ort
import xgboost as xgb

from ort_treeop import TreeOpError, convert
from ort_treeop.metadata import read_metadata
from tests.convert import data

MAX_CPU_SECONDS = 20
MAX_BYTES = 2**29
NUMBERS = [0, 1, -1, 2, 3, 7, -2, 255, 2**20, 2**24, 2**31 - 1, 2**31, 2**32 + 1, 2**63, 10**400]
NUMBERS += [-(2**31), -(2**63), 0.5, 1e-46, 1e39, 1e308, float("inf"), float("nan")]
VALUES = [*NUMBERS, *map(str, NUMBERS), None, True, "", "x", "\ud800", [], {}, [[]], [None], [0, 1]]


@functools.cache
def sample_files():
    """Small valid files that between them use every part of each format."""
    table, quiet = data.frame(data.TRAIN), {"n_estimators": 2, "n_jobs": 1, "max_depth": 2}
    dart = xgb.XGBClassifier(**quiet, booster="dart", enable_categorical=True)
    dart = dart.fit(table, data.BINARY).get_booster()
    vector = xgb.XGBRegressor(**quiet, multi_strategy="multi_output_tree")
    vector = vector.fit(data.TRAIN, data.TWO_REALS).get_booster()
    sets = lgb.LGBMClassifier(**quiet, verbose=-1, zero_as_missing=True).fit(table, data.THREE)
    linear = lgb.LGBMRegressor(**quiet, verbose=-1, linear_tree=True).fit(data.TRAIN, data.REAL)
    files = {
        "xgboost.json": bytes(dart.save_raw("json")),
        "xgboost.ubj": bytes(dart.save_raw("ubj")),
        "xgboost-vector.json": bytes(vector.save_raw("json")),
        "xgboost.bin": (Path(__file__).parent / "xgboost_files/1.7.6-dart.bin").read_bytes(),
    }
    for name, model in {"lightgbm": sets, "lightgbm-linear": linear}.items():
        files[f"{name}.txt"] = model.booster_.model_to_string().encode()
        files[f"{name}.json"] = json.dumps(model.booster_.dump_model(), indent=1).encode()
    for name, policy in {"catboost": "SymmetricTree", "catboost-nested": "Lossguide"}.items():
        model = cb.CatBoostClassifier(
            2, depth=3, thread_count=1, grow_policy=policy, one_hot_max_size=9
        )
        model.set_params(logging_level="Silent", allow_writing_files=False)
        model.fit(table, data.THREE if name == "catboost" else data.BINARY, ["city", "plan"])
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(f"{folder}/model", format="json")
            document = json.loads(Path(folder, "model").read_bytes())
        # Leave out what is never read, and what differs from run to run.
        info = document["model_info"]
        document["model_info"] = {
            "class_params": info["class_params"],
            "params": {"loss_function": info["params"]["loss_function"]},
        }
        files[f"{name}.json"] = json.dumps(document, indent=1).encode()
    return files


def mutate_bytes(content, rng):
    start = rng.randrange(len(content) + 1)
    size, other = rng.choice([1, 1, 2, 4, 8, 40]), rng.randrange(len(content) + 1)
    number = int(rng.choice(NUMBERS[:14])) % 256**size
    patch = rng.choice(
        [
            b"",
            rng.randbytes(size),
            number.to_bytes(size, rng.choice(["little", "big"])),
            content[other : other + size],
            content[start : start + size] * rng.choice([2, 3000]),
        ]
    )
    return content[:start] + patch + content[start + size :]


def mutate_number(content, rng):
    numbers = list(re.finditer(rb"-?\d[\d.e+-]*", content.partition(b"\nparameters:")[0]))
    if not numbers:
        return content
    found = rng.choice(numbers)
    return content[: found.start()] + str(rng.choice(NUMBERS)).encode() + content[found.end() :]


def mutate_structure(content, rng):
    """Drop, repeat or replace one value of a JSON document, or one line of other text."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        lines = content.split(b"\n")
        lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines)])
        return b"\n".join(lines)
    containers, places = [document], []
    for container in containers:
        if isinstance(container, dict | list):
            keys = list(container) if isinstance(container, dict) else range(len(container))
            places += [(container, key) for key in keys]
            containers += [container[key] for key in keys]
    if places:
        container, key = rng.choice(places)
        if rng.random() < 0.2:
            del container[key]
        else:
            value = rng.choice(VALUES if rng.random() < 0.8 else containers)
            container[key] = json.loads(json.dumps(value))
    return json.dumps(document).encode()


def mutant(name, seed):
    rng, content = random.Random(f"{name} {seed}"), sample_files()[name]
    is_binary = name.endswith((".ubj", ".bin"))
    mutations = [mutate_bytes] + [mutate_number, mutate_structure] * (0 if is_binary else 3)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        content = rng.choice(mutations)(content, rng)
    return content, rng.choice([{}, {}, {"dtype": "float32"}, {"raw_scores": True, "rounds": 1}])


def check(path, **options):
    """Return whether the file converted."""
    model, started = None, time.process_time()
    tracemalloc.start()
    try:
        with contextlib.suppress(TreeOpError):
            model = convert(path, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert time.process_time() - started < MAX_CPU_SECONDS
    assert peak < MAX_BYTES
    if model is not None:
        onnx.checker.check_model(model, full_check=True)
        assert read_metadata(model)
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = 1
        ort.InferenceSession(model.SerializeToString(), settings)
    return model is not None


def check_mutant(name, seed, folder):
    content, options = mutant(name, seed)
    (folder / name).write_bytes(content)
    return check(folder / name, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    arguments = parser.parse_args()
    deadline, seed = time.monotonic() + 60 * arguments.minutes, arguments.seed
    converted = refused = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline:
            for name in sample_files():
                try:
                    accepted = check_mutant(name, seed, Path(folder))
                    converted, refused = converted + accepted, refused + (not accepted)
                except Exception as error:
                    failed += 1
                    print(f"mutant({name!r}, {seed}): {error!r:.300}", flush=True)
            seed += 1
    print(f"seeds {arguments.seed}-{seed - 1}: {converted=} {refused=} {failed=}")
    return failed > 0


if __name__ == "__main__":
    raise SystemExit(main())
