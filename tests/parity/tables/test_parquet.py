"""Parquet in and out, beside pyarrow."""

import csv
import datetime
import decimal
import shutil
import struct
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bulk import peak_bytes, texts, wait_until
from harness import COMMAND, ROOT, fails, rows, run
from tiny import MODELS

GPT2, BERT = MODELS / "gpt2", MODELS / "bert"
NOON = datetime.datetime(2024, 2, 29, 12, 0, 1, 5)
AWKWARD = 'it\'s "x"); -- #1 *'
TABLE = pa.table(
    {
        "text": ["the kettle", "two dogs é", ""],
        "code": ["007", "2024-01-02", None],
        AWKWARD: ["=1+1", "a\nb\0c", "null"],
        "id": pa.array([2**63 - 1, -1, None]),
        "small": pa.array([1, 2, 3], pa.int8()),
        "huge": pa.array([2**64 - 1, 0, 1], pa.uint64()),
        "single": pa.array([0.1, float("inf"), None], pa.float32()),
        "double": [0.1, 1e300, -0.0],
        "price": pa.array([decimal.Decimal("1.10"), None, 0], pa.decimal128(5, 2)),
        "share": pa.array([decimal.Decimal("-0.5"), None, 0], pa.decimal128(1, 1)),
        "long": pa.array([decimal.Decimal(f"{'7' * 25}.123456789")] * 3, pa.decimal128(38, 9)),
        "flag": [True, False, None],
        "day": [NOON.date()] * 3,
        "moment": pa.array([NOON] * 3, pa.timestamp("us")),
        "zoned": pa.array([NOON] * 3, pa.timestamp("us", "UTC")),
        "bytes": [b"\xff\0\\x41", b"", None],
        "image": [{"BLOB": b"\xff", 'a "BLOB, b': [decimal.Decimal(f"0.{'7' * 20}")]}] * 3,
        "list": [[1, None], [], None],
        "record": [{AWKWARD: "a", "n": [0.5]}, None, {AWKWARD: None, "n": []}],
        "map": pa.array([[(1, "a")], [], None], pa.map_(pa.int32(), pa.string())),
    }
)


@pytest.fixture(autouse=True, scope="module")
def duckdb():
    path = subprocess.check_output([ROOT / "scripts" / "duckdb"], text=True).strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOQUO_DUCKDB", path)
        yield


def saved(path, table):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        pq.write_table(pa.table(table), file)
    return path


def loaded(path):
    with path.open("rb") as file:
        return pq.read_table(file)


def test_a_file_comes_back_with_its_columns_their_types_and_results(tmp_path):
    given = saved(tmp_path / "year=2024" / f"[a]{AWKWARD}.parquet", TABLE)
    saved(given.with_name(f"a{AWKWARD}.parquet"), {"text": ["the name as a pattern matches this"]})
    out = tmp_path / f"out{AWKWARD}.parquet"
    home = tmp_path / "home"
    home.mkdir()
    words = ["--input", given, "--keep-columns", "all", "--output", out]
    run("classify", BERT, *words, cwd=home, env={"HOME": home, "TZ": "Asia/Tokyo"})
    table = loaded(out)
    kept = table.select(TABLE.column_names)
    assert kept.to_pylist() == TABLE.to_pylist() and kept.schema.types == TABLE.schema.types
    wanted = rows("classify", BERT, *TABLE["text"].to_pylist())
    assert table.column_names[len(TABLE.columns) :][:2] == ["label", "probability"]
    assert table["label"].to_pylist() == [row["label"] for row in wanted]
    assert table["logits"].to_pylist() == np.float32([row["logits"] for row in wanted]).tolist()
    assert not list(home.iterdir())  # no extension, and no temporary file


class Geometry(pa.ExtensionType):
    """What pyarrow writes as Parquet's GEOMETRY."""

    def __init__(self, details):
        self.details = details
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return self.details

    @classmethod
    def __arrow_ext_deserialize__(cls, _, details):
        return cls(details)


@pytest.mark.parametrize("details", [b"{}", b'{"crs": "OGC:CRS84"}', b'{"edges": "spherical"}'])
def test_a_geometry_keeps_its_bytes(details, tmp_path):
    point = struct.pack("<BIdd", 1, 1, 0.1, 1 / 3)
    points = struct.pack("<BII", 1, 4, 1) + point
    values = [point, struct.pack("<BII", 1, 7, 3) + points + points + point, None]
    column = pa.ExtensionArray.from_storage(Geometry(details), pa.array(values))
    given, out = (
        saved(tmp_path / "a.parquet", {"text": ["a"] * 3, "s": column}),
        tmp_path / "o.parquet",
    )
    assert pq.ParquetFile(given).schema.column(1).logical_type.type.startswith("GEO")
    run("tokenize", GPT2, "--input", given, "--keep-columns", "all", "--output", out)
    assert loaded(out)["s"].to_pylist() == values
    assert rows("tokenize", GPT2, "--input", given) == rows("tokenize", GPT2, "a", "a", "a")


def test_values_keep_their_spelling_in_a_csv(tmp_path):
    given, out = saved(tmp_path / "a.parquet", TABLE), tmp_path / "a.csv"
    keep = "code,single,price,share,day,zoned"
    words = ["--input", given, "--keep-columns", keep, "--output", out]
    run("tokenize", GPT2, *words, env={"TZ": "Asia/Tokyo"})
    first = list(csv.reader(out.read_text().splitlines()))[1]
    assert first[:6] == ["007", "0.1", "1.10", "-0.5", "2024-02-29", f"{NOON}+00"]


def test_types_follow_from_json_and_never_from_what_a_text_looks_like(tmp_path):
    given = [
        {"text": "a", "day": "2024-01-02", "n": 1, "mixed": 1, "big": 10**30, "o": {"a": [1]}},
        {"text": "b", "day": None, "n": 0.1, "mixed": "x", "o": {"b": True}, "empty": {}},
    ]
    run("tokenize", GPT2, "--keep-columns", "all", "--output", tmp_path / "a.parquet", stdin=given)
    assert loaded(tmp_path / "a.parquet").drop(["input_ids", "attention_mask"]).to_pydict() == {
        "text": ["a", "b"],
        "day": ["2024-01-02", None],
        "n": [1.0, 0.1],
        "mixed": ["1", "x"],
        "big": [str(10**30), None],
        "o": [{"a": [1], "b": None}, {"a": None, "b": True}],
        "empty": [None, "{}"],
    }


def test_a_row_is_read_as_one_of_json_lines_is(tmp_path):
    template = tmp_path / "chat.jinja"
    template.write_text("{{ messages[0].content }}")
    for command, given in {
        ("template", "--chat-template", template): [{"id": 1, "messages": [{"content": "hi"}]}],
        ("score", GPT2): [{"input_ids": [5, 6]}],
        ("tokenize", GPT2, "--text-template", "{{ a }}:{{ b }}"): [{"a": 1.5, "b": None}],
    }.items():
        path = saved(tmp_path / "a.parquet", pa.Table.from_pylist(given))
        assert rows(*command, "--input", path) == rows(*command, stdin=given)


def test_a_text_may_be_unmarked_bytes_and_named_in_any_case(tmp_path):
    path = saved(tmp_path / "a.parquet", {"n": [1], "Body": ["é\\".encode()]})
    wanted = rows("tokenize", GPT2, "é\\")
    assert rows("tokenize", GPT2, "--input", path, "--text-column", "body") == wanted
    fails("tokenize", GPT2, "--input", path, saying=['among "n", "Body"', "--text-column"])


def test_a_folder_of_shards(tmp_path):
    folder, out = tmp_path / "data", tmp_path / "out.parquet"
    saved(folder / "train-1.parquet", {"n": ["x"], "late": [True], "text": ["c"]})
    saved(folder / "train-0.parquet", {"text": ["a", None], "n": [1, 2]})
    saved(folder / "train-00.parquet", {"text": pa.array([], pa.string())})
    saved(folder / "test-0.parquet", {"text": ["t"]})
    (folder / "_SUCCESS").touch()
    words = ["tokenize", GPT2, "--input", folder, "--keep-columns", "all", "--on-error", "skip"]
    assert [row["text"] for row in rows(*words, status=3)] == ["t", "a", None, "c"]
    run(*words, "--split", "train", "--output", out, status=3)
    table = loaded(out).to_pydict()
    assert (table["n"], table["late"]) == (["1", "2", "x"], [None, None, True])
    assert 'row 2: the row has no "text": it is null' in table["error"][1]
    fails(*words, "--output", folder / "test-0.parquet", status=2, saying="would replace the input")


def test_no_rows(tmp_path):
    given, out = saved(tmp_path / "a.parquet", TABLE.slice(0, 0)), tmp_path / "out.parquet"
    run("classify", BERT, "--input", given, "--keep-columns", "small", "--output", out)
    assert loaded(out).to_pydict() == {"small": [], "label": []}


def test_what_is_refused(tmp_path):
    path = saved(tmp_path / "a.parquet", TABLE)
    words = ["tokenize", GPT2, "--input-format", "parquet"]
    fails(*words, stdin=path.read_bytes(), saying="not a pipe")
    fails("tokenize", GPT2, "a", "--output-format", "parquet", status=2, saying="--output FILE")
    path.write_bytes(path.read_bytes()[:-9])
    assert "/dev/fd" not in fails(*words, "--input", path, saying=f"{path}: DuckDB: ")
    out = ["--keep-columns", "all", "--output", tmp_path / "out.parquet"]
    result = run("tokenize", GPT2, *out, stdin=[{"text": "a", "Text": "b"}], status=1)
    assert "more than case" in result.stderr


def job(tmp_path, count):
    given = saved(tmp_path / "a.parquet", {"text": texts(count).splitlines(), "n": range(count)})
    return ["tokenize", str(GPT2), "--input", str(given), "--keep-columns", "all", "--output"]


def test_a_job_that_is_killed_or_spread_gives_the_same_rows(tmp_path):
    words = job(tmp_path, 40_000)
    whole, out = tmp_path / "whole.parquet", tmp_path / "out.parquet"
    run(*words, whole)
    assert loaded(whole)["n"].to_pylist() == list(range(40_000))
    journal, process = tmp_path / "out.parquet.resume", subprocess.Popen([*COMMAND, *words, out])
    assert wait_until(lambda: journal.exists() and journal.stat().st_size > 500, process)
    process.kill()
    process.wait()
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", "--mca", "btl"]
    launcher += ["self,vader", "--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1"]
    command = [*launcher, *COMMAND] if shutil.which("mpirun") else COMMAND
    assert "resuming after" in run(*words, out, "--resume", command=command).stderr
    assert loaded(out) == loaded(whole)


@pytest.mark.exhaustive
def test_memory_does_not_grow_with_the_rows(tmp_path):
    out = tmp_path / "out.parquet"
    few, many = (
        peak_bytes(subprocess.Popen([*COMMAND, *job(tmp_path, count), out]))
        for count in (1_000_000, 4_000_000)
    )
    assert many < 1.25 * few
