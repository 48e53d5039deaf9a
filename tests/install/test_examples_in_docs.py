"""The README's examples run as they are written, on the models that they name."""

import configparser
import csv
import re
import shlex
import shutil
import sys

import pytest

from harness import ROOT, run, shell
from manual import blocks, printed, recipe
from serving import Server

CI = (ROOT / ".ci" / "run").read_text()


SHELL_LINES = [
    line
    for block in blocks("README.md", "sh")
    for line in re.sub(r" +# .*|\\\n", "", block).splitlines()
]


def test_no_kind_of_example_is_left_out():
    assert set(re.findall(r"^```(\w+)", (ROOT / "README.md").read_text(), re.M)) == {
        *("sh", "c", "python")
    }


@pytest.mark.parametrize("line", SHELL_LINES)
def test_a_shell_example(line):
    if line.startswith("make "):
        assert f"step {line}\n" in CI
    else:
        assert shell(line, cwd=ROOT).strip()


@pytest.mark.parametrize("program", blocks("README.md", "c"), ids=lambda _: "README.md")
def test_the_c_example(program, found, tmp_path):
    (tmp_path / "example.c").write_text(program)
    flags = "-Wall -Wextra -Werror $(pkg-config --cflags --libs loquo)"
    shell(f"cc example.c {flags} -o example", env=found, cwd=tmp_path)
    folder = run("pull", "openai-community/gpt2").stdout.strip()
    wanted = run("generate", folder, "The kettle is", "--max-new-tokens", 20).stdout
    assert shell(tmp_path / "example", folder, env=found) == wanted


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/rotary.md"])
def test_the_python_examples(page, tmp_path):
    program = "".join(blocks(page, "python"))
    output = shell(sys.executable, "-W", "error", "-c", program, cwd=tmp_path)
    assert bool(output.strip()) == ("print(" in program)


def test_the_recipe_finds_its_answer(tmp_path):
    (program,) = blocks("docs/encoders.md", "python")
    output = shell(sys.executable, "-W", "error", "-c", program, cwd=tmp_path)
    assert program.endswith(f"# {output}")


def test_the_csv_job(tmp_path):
    printed(blocks("docs/tables.md", "sh")[0], "sh", tmp_path)
    with (tmp_path / "labelled.csv").open(newline="") as file:
        found = [(row["order"], row["label"]) for row in csv.DictReader(file)]
    assert found == [("007", "POSITIVE"), ("008", "NEGATIVE")]


def test_the_service(prefix, tmp_path):
    """No service manager runs here, so its command is started by hand."""
    text = recipe("A systemd service", "ini").replace("/usr/bin/", f"{prefix}/bin/")
    (tmp_path / "loquo.service").write_text(text)
    if shutil.which("systemd-analyze"):
        assert "loquo" not in shell("systemd-analyze verify ./loquo.service 2>&1", cwd=tmp_path)
    unit = configparser.ConfigParser()
    unit.read_string(text)
    program, _, *words = shlex.split(unit["Service"]["ExecStart"].removesuffix("--port 8000"))
    with Server(*words, command=[program], env={"LOQUO_API_KEY": "sesame"}) as server:
        asked = {"prompt": "The capital of France is", "max_tokens": 2}
        assert server.request("/v1/completions", asked).status == 401
        answer = server.json("/v1/completions", asked, headers={"x-api-key": "sesame"})
        assert "Paris" in answer["choices"][0]["text"]


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"
