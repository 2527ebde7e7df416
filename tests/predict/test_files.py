"""JSON Lines, folders of Parquet files, and the limits on what a file may ask for."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ort_treeop.cli.main import main
from tests.kernel.harness import in_subprocess
from tests.predict.trainers import assert_close


@pytest.fixture
def model(saved, regressor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(regressor)


def scored(printed):
    return pd.read_csv(io.StringIO(printed), keep_default_na=False)


def test_json_lines_as_people_write_them(model, regressor, flowers, predict):
    rows = flowers[0].assign(id=range(300))
    records = [{k: v for k, v in each.items() if v == v} for each in rows.to_dict("records")]
    records[5]["Width"] = records[5].pop("width")
    records[6]["region"] += " "
    lines = [json.dumps(record | {"notes": {"a": [1]}}) for record in records]
    Path("plain.jsonl").write_text(rows.to_json(orient="records", lines=True))
    Path("odd.ndjson.gz").write_bytes(gzip.compress(("\ufeff" + "\r\n\r\n".join(lines)).encode()))
    for name in ("plain.jsonl", "odd.ndjson.gz"):
        result = scored(predict(model, name, "--keep", "id"))
        assert result["id"].tolist() == list(range(300))
        assert_close(result["prediction"].to_numpy(), regressor.predict(flowers[0]))


GOOD = '{"petal length": 1, "width": 2, "region": "EU"}\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GOOD + '{"width": 2', "line 2 is not JSON"),
        (f"[{GOOD.strip()}]", "line 1 is no object"),
        ("[" * 100_000, "line 1 is not JSON"),
        (
            GOOD + "\n" + GOOD.replace("2", '"wide"'),
            "line 3, column 'width': 'wide' is not a number",
        ),
        (GOOD.replace('"EU"', "[1]"), "line 1, column 'region'"),
        (GOOD + GOOD.replace("EU", "eu."), "line 2, column 'region': 'eu.' is not one of"),
        (GOOD.replace("width", "height"), "missing column 'width'"),
        ("\n", "no rows"),
    ],
    ids=range(8),
)
def test_bad_json_lines_are_placed(model, predict, text, cause):
    Path("rows.jsonl").write_text(text)
    assert cause in predict(model, "rows.jsonl", refused=True)


def test_a_folder_is_read_in_the_order_of_its_numbers(model, regressor, flowers, predict):
    Path("parts").mkdir()
    for number in range(12):
        flowers[0][25 * number : 25 * number + 25].to_parquet(f"parts/part.{number}.parquet")
    for marker in ("_SUCCESS", ".part.0.parquet.crc"):
        Path("parts", marker).write_text("x")
    assert_close(
        scored(predict(model, "parts"))["prediction"].to_numpy(), regressor.predict(flowers[0])
    )
    assert "part of the input" in predict(model, "parts", "-o", "parts/out.parquet", refused=True)
    flowers[0].drop(columns="width").to_parquet("parts/part.12.parquet")
    assert "part.12.parquet: missing column 'width'" in predict(model, "parts", refused=True)


def test_a_partition_is_a_column(model, regressor, flowers, predict):
    flowers[0].assign(id=range(300)).to_parquet("parts", partition_cols=["region"])
    result = scored(predict(model, "parts", "--keep", "id,region")).sort_values("id")
    assert result["region"].tolist() == flowers[0]["region"].tolist()
    assert_close(result["prediction"].to_numpy(), regressor.predict(flowers[0]))


def test_compare_reads_what_predict_does(model, flowers, capsys):
    flowers[0].to_json("rows.jsonl", orient="records", lines=True)
    assert main(["compare", str(model), "--data", "rows.jsonl"]) == 0
    assert "300 from rows.jsonl" in capsys.readouterr().out


def score_under_a_cap():
    import contextlib
    import resource
    import tempfile

    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    from ort_treeop import convert
    from tests.predict.trainers import new_model, numeric_rows

    def run(model, data, *options):
        errors = io.StringIO()
        with contextlib.redirect_stderr(errors):
            main(["predict", model, data, "--threads", "1", "-o", "out.parquet", *options])
        return errors.getvalue()

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        X, Y = numeric_rows()
        shops = pd.DataFrame({"shop": [f"shop {n % 20_000}" for n in range(100_000)]})
        models = {
            "plain": new_model("forest").fit(X, Y),
            "linear": new_model("lightgbm", n_estimators=500, linear_tree=True).fit(X, Y),
            "one_hot": make_pipeline(OneHotEncoder(), new_model("forest", max_depth=6)).fit(
                shops[:20_000], np.arange(20_000) % 7
            ),
        }
        for name, model in models.items():
            Path(name).write_bytes(convert(model).SerializeToString())
        shops.to_csv("shops.csv", index=False)
        np.save("long.npy", np.tile(X, (300, 1)))
        np.save("wide.npy", np.zeros((0, 10**9), np.int8))
        for name in ("line.csv.gz", "line.svm.gz", "line.jsonl.gz"):
            Path(name).write_bytes(gzip.compress(b"1," * 2**22) * 400)
        Path("wide.csv").write_text("1," * 2**21)
        Path("digits.csv").write_text("a,b,c,d,e\n1,2,3,4," + "1" * 200_000 + "x\n")
        notes = pa.DictionaryArray.from_arrays([0] * 20_000, ["long " * 10_000])
        table = pa.table({**dict(zip("abcd", np.tile(X, (100, 1)).T, strict=True)), "note": notes})
        pq.write_table(table, "notes.parquet", store_schema=False)

        run("plain", "digits.csv", "--drop", "e")
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
        assert run("one_hot", "shops.csv", "--header") == ""
        assert run("linear", "long.npy") == ""
        assert run("plain", "digits.csv", "--drop", "e") == ""
        assert run("plain", "notes.parquet", "--keep", "note") == ""
        for name in ("wide.npy", "wide.csv"):
            assert "the limit is 1,048,576" in run("plain", name)
        for name in ("line.csv.gz", "line.svm.gz", "line.jsonl.gz"):
            assert "line 1 has more than 16,777,216 characters" in run("plain", name)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does")
def test_a_file_is_scored_or_refused_within_half_a_gigabyte(monkeypatch):
    # Arrow's own allocator reserves address space that it never touches.
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    in_subprocess(score_under_a_cap)
