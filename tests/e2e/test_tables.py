"""Kept columns, texts made from columns, and results as tables. Parquet's are in parity/tables."""

import csv
import gzip
import io
import json
import random
import resource

import pytest

from bulk import Job, wait_until
from harness import fails, rows, run
from tiny import MODELS

GPT2, BERT = MODELS / "gpt2", MODELS / "bert"
SHEET = [
    ["Order no.", "text", "Zip", "note"],
    ["007", "the kettle is on", "01234", 'a "quoted", two-line\nnote'],
    ["1e5", "two dogs", "", "Zoë; 3.10"],
]


def as_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


def cells(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


def tokenize(content, *options, kind="csv", **more):
    return run("tokenize", GPT2, "--input-format", kind, *options, stdin=content, **more)


def texts(content, template, *options, kind="csv"):
    """What a template makes of each row, by way of the ids."""
    ids = tokenize(content, "--text-template", template, *options, kind=kind).stdout
    return [row["text"] for row in rows("detokenize", GPT2, stdin=ids)]


@pytest.mark.parametrize(
    ("encoding", "saved_with", "name"),
    [("utf-8", ",", "out.csv"), ("utf-8-sig", ";", "out.CSV.gz"), ("utf-16", "\t", "out.tsv")],
)
def test_a_sheet_comes_back_with_its_columns_and_results(tmp_path, encoding, saved_with, name):
    given, out = tmp_path / "in.csv", tmp_path / name
    given.write_bytes(as_csv(SHEET, delimiter=saved_with).encode(encoding))
    run("classify", BERT, "--input", given, "--keep-columns", "all", "--output", out)
    content = gzip.decompress(out.read_bytes()) if name.endswith("gz") else out.read_bytes()
    assert content.decode().startswith("\ufeff") == (encoding != "utf-8")
    table = cells(content.decode("utf-8-sig"), delimiter="\t" if "tsv" in name else ",")
    assert [row[:4] for row in table] == SHEET
    assert table[0][4:] == ["label", "probability", "logits", "probabilities"]
    wanted = rows("classify", BERT, *(row[1] for row in SHEET[1:]))
    assert [[row[4], *map(json.loads, row[5:])] for row in table[1:]] == [
        [row["label"], max(row["probabilities"]), row["logits"], row["probabilities"]]
        for row in wanted
    ]
    assert {path.name for path in tmp_path.iterdir()} <= {"in.csv", name, f"{name}.resume"}


@pytest.mark.parametrize("kind", ["csv", "tsv"])
def test_any_cell_comes_back(kind):
    draw = random.Random(0)
    letters = ["a", "0", " ", ",", ";", "\t", "\n", "\r", '"', "'", "é", "\\", "\u2028"]
    given = [
        {"text": "a", "x": "".join(draw.choices(letters, k=draw.randint(0, 5)))} for _ in range(300)
    ]
    out = run("tokenize", GPT2, "--keep-columns", "x", "--output-format", kind, stdin=given).stdout
    table = cells(out, delimiter={"csv": ",", "tsv": "\t"}[kind])
    assert [row[0] for row in table[1:]] == [row["x"] for row in given]


def test_a_formula_stays_text():
    formulas = ["=1+1", "@SUM(A1)", "+A1", "-1-1", "- item", "\t=1", " =1", "-1e1+A1", "-inf"]
    harmless = ["-5", "+1.5", "-1,5", "-1e-3", "-20%", "-", "a=1", "'a", ""]
    given = [{"text": "a", "=x": cell} for cell in [*formulas, *harmless, -2.5]]
    words = ["tokenize", GPT2, "--keep-columns", "=x"]
    column = [row[0] for row in cells(run(*words, "--output-format", "csv", stdin=given).stdout)]
    assert column == ["'=x", *(f"'{cell}" for cell in formulas), *harmless, "-2.5"]
    assert [row["=x"] for row in rows(*words, stdin=given)] == [row["=x"] for row in given]


def test_columns_are_chosen_by_name_or_number_and_change_no_result():
    sheet = as_csv([["text", "Max new tokens", "seed", "id"], ["tea", "1", "x", "07"]])
    words = ["generate", GPT2, "--input-format", "csv", "--max-new-tokens", 3]
    (kept,) = rows(*words, "--keep-columns", "id, max_new_tokens,2,id", stdin=sheet)
    (plain,) = rows(*words, stdin=sheet)
    assert list(kept.items()) == [
        *{"id": "07", "Max new tokens": "1", "seed": "x"}.items(),
        *plain.items(),
    ]


def test_a_column_gives_way_to_a_result_of_its_name():
    sheet = "text,Label,input_label\ntea,yes,x\n"
    words = ["classify", BERT, "--input-format", "csv", "--keep-columns", "all"]
    result = run(*words, stdin=sheet)
    row = json.loads(result.stdout)
    assert (row["input_input_Label"], row["input_label"]) == ("yes", "x")
    assert 'the column "Label" is kept as "input_input_Label"' in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "generate gpt2 --max-new-tokens 2 --top-logprobs 1 --regex a+",
        "score gpt2 --top-logprobs 1",
        "tokenize gpt2 --offsets --tokens",
        "embed t5-gated",
        "translate t5-gated --max-length 3",
        "classify bert",
    ],
)
def test_no_result_takes_a_kept_columns_place(words):
    command, model, *options = words.split()
    words = [command, MODELS / model, *options, "--output-format", "csv"]
    keys = cells(run(*words, "tea").stdout)[0]
    given = [dict.fromkeys(set(keys) - {"input_ids"}, None) | {"text": "tea"}]
    header = cells(run(*words, "--keep-columns", "all", stdin=given).stdout)[0]
    assert len(header) == len(keys) + len(given[0]) and header[-len(keys) :] == keys


def test_columns_without_a_name_of_their_own_get_one():
    header = cells(
        tokenize(",text,a,A,\n1,b,2,3\n", "--keep-columns=all", "--output-format=csv").stdout
    )[0]
    assert header[:5] == ["column_0", "text", "a", "A_3", "column_4"]
    row = json.loads(tokenize("b,2\n", "--no-header", "--keep-columns=1").stdout)
    assert row["column_1"] == "2"


def test_joined_files_keep_each_value_in_its_column():
    joined = "id,text\n1,a\nText,extra,ID\nb,x,2\n"
    table = cells(tokenize(joined, "--keep-columns=all", "--output-format=csv").stdout)
    assert [row[:3] for row in table] == [["id", "text", "extra"], ["1", "a", ""], ["2", "b", "x"]]


def test_a_table_has_every_key_of_every_row_and_a_skipped_row_its_columns():
    given = '{"id": 1, "n": 1.50}\n{"text": "a", "tags": ["x", true]}\nno JSON\n'
    words = ["--keep-columns=all", "--output-format=csv", "--on-error=skip"]
    header, first, second, third = cells(tokenize(given, *words, kind="jsonl", status=3).stdout)
    assert header == ["id", "n", "text", "tags", "input_ids", "attention_mask", "error"]
    assert first[:6] == ["1", "1.50", "", "", "", ""] and "line 1" in first[6]
    assert second[2:4] == ["a", '["x", true]'] and not second[6] and "line 3" in third[6]


def test_a_table_of_no_rows_has_a_header():
    result = tokenize("id,text\n", "--keep-columns=all", "--output-format=csv")
    assert result.stdout == "id,text,input_ids\n"


def test_a_template_makes_the_text():
    sheet = "Reviews of May\n\nid;Review text;Stars\n1;{{ 7 }};5\n2;bad;\n"
    template = "{{ review_text }}/{{ row['Review text'] | upper }}{{ ' (' ~ Stars ~ ')' if Stars }}"
    assert texts(sheet, template) == ["{{ 7 }}/{{ 7 }} (5)", "bad/BAD"]
    assert texts("a\nb\n", "<{{ text }}>", kind="txt") == ["<a>", "<b>"]
    assert texts("a,b\n", "{{ column_1 }}", "--no-header") == ["b"]
    row = '{"messages": [{"content": "hi"}], "input_ids": [1], "n": null}'
    assert texts(row, "{{ messages[0].content }}{{ n }}", kind="jsonl") == ["hi"]


@pytest.mark.parametrize(
    ("options", "status", "saying"),
    [
        (["--keep-columns", "nome"], 1, 'no column "nome" among "text", "name"'),
        (["--keep-columns", ","], 2, "--keep-columns is all, or"),
        (["--keep-columns", "all", "--output-format", "text"], 2, "can't go with"),
        (["--keep-columns", "all", "--count"], 2, "needs a result for each row"),
        (["--json", "--output-format", "csv"], 2, "can't go with"),
        (["--text-template", "{{ name }} {{ nome }}"], 1, "'nome' is undefined"),
        (["--text-template", "{{ nome }}"], 1, 'names no column among "text", "name"'),
        (["--text-template", "{{ name"], 2, "--text-template: line 1"),
        (["--text-template", "{{ name }}", "--text-column", "name"], 2, "not both"),
        (["--keep-columns", "all", "tea"], 2, "TEXT has no columns"),
        (["--output", "a.parquet.gz"], 2, "compressed already"),
    ],
)
def test_what_is_refused(options, status, saying):
    words = ["tokenize", GPT2, "--input-format", "csv", *options]
    fails(*words, stdin="text,name\na,b\n", status=status, saying=saying)


@pytest.mark.parametrize("option", ["--input", "--output"])
def test_without_duckdb_the_error_says_how_to_get_it(tmp_path, option):
    missing = {"LOQUO_DUCKDB": tmp_path / "none.so"}
    words = ["tokenize", GPT2, option, tmp_path / "a.parquet"]
    fails(*words, env=missing, saying=["Parquet needs", "conda-forge libduckdb", "LOQUO_DUCKDB"])
    assert not list(tmp_path.iterdir())


def test_a_name_implies_its_format_but_a_csv_stays_as_released(tmp_path):
    lines, objects = (run("score", GPT2, "tea", *more).stdout for more in ([], ["--json"]))
    for name, wanted in {"a.jsonl": objects, "a.jsonl.gz": objects, "a.gz": lines}.items():
        run("score", GPT2, "tea", "--output", tmp_path / name)
        opener = gzip.open if name.endswith("gz") else open
        with opener(tmp_path / name, "rt") as file:
            assert file.read() == wanted
    assert "--output-format csv" in run("score", GPT2, "tea", "--output", tmp_path / "a.csv").stderr
    assert (tmp_path / "a.csv").read_text() == lines
    table = cells(run("score", GPT2, "tea", "--output-format", "csv").stdout)
    assert [row[0] for row in table] == ["perplexity", lines.strip()]


def table_job(tmp_path, count):
    job = Job("tokenize", tmp_path, count)
    job.words = lambda *more: [
        *("tokenize", str(GPT2), "--input", str(job.input), "--threads", "1", *more),
        *("--keep-columns", "all", "--output", str(job.results / "out.csv")),
    ]
    return job


@pytest.mark.native
@pytest.mark.parametrize("killed_at", ["out.csv.resume", "out.csv.partial.new"])
def test_a_killed_job_gives_the_same_table(tmp_path, killed_at):
    job = table_job(tmp_path, 40_000)
    job.run()
    wanted = (job.results / "out.csv").read_bytes()
    job.place("killed")
    watched, process = job.results / killed_at, job.start()
    assert wait_until(lambda: watched.exists() and watched.stat().st_size > 500, process)
    process.kill()
    process.wait()
    assert "resuming after" in job.run("--resume").stderr
    assert (job.results / "out.csv").read_bytes() == wanted
    assert not list(job.results.glob("*partial*"))
    assert "finished already" in job.run("--resume").stderr


def test_a_job_is_not_resumed_if_a_kept_cell_has_changed(tmp_path):
    words = ["--keep-columns", "n", "--resume", "--output", tmp_path / "out.csv"]
    tokenize("text,n\na,1\n", *words)
    assert "the input changed" in tokenize("text,n\na,2\n", *words, status=1).stderr


def test_a_full_disk_while_converting_loses_nothing(tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("earlier")
    out.chmod(0o600)
    given = [{"text": "a", f"key {i}": 1} for i in range(300)]  # mostly commas, as a table
    words = ["tokenize", GPT2, "--keep-columns", "all", "--output", out]
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))}
    fails(*words, stdin=given, saying="too large", **small)
    assert out.read_text() == "earlier" and not list(tmp_path.glob("*.new"))
    assert "resuming after 300 rows" in run(*words, stdin=given).stderr
    assert len(cells(out.read_text())) == 301 and out.stat().st_mode & 0o777 == 0o600
