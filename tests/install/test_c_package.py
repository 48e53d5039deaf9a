"""The installed library, its examples, the man page and the Debian package."""

import re
from pathlib import Path

import pytest
from installed import BERT, BUILD, LLAMA, check_kernels

from harness import ROOT, rows, run, shell

EXAMPLES = ROOT / "examples"
NAMES = ["generate", "classify", "tokenize"]
COMPILERS = {"c": "cc -std=c99", "c++": "c++ -std=c++11 -x c++"}
STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Werror"
TEXTS = ["The kettle is", "Two dogs play"]


def check_examples(folder, env=None):
    (generated,) = rows("generate", LLAMA, TEXTS[0], "--max-new-tokens", 32)
    assert shell(folder / "generate", LLAMA, TEXTS[0], env=env) == generated["text"] + "\n"

    (encoded,) = rows("tokenize", LLAMA, TEXTS[0])
    lines = shell(folder / "tokenize", LLAMA, TEXTS[0], env=env).splitlines()
    assert [int(line.split("\t")[0]) for line in lines] == encoded["input_ids"]

    labelled = rows("classify", BERT, *TEXTS)
    wanted = [f"{row['label']} {max(row['probabilities']):.4f}" for row in labelled]
    assert shell(folder / "classify", BERT, *TEXTS, env=env).splitlines() == wanted


@pytest.mark.parametrize("language", COMPILERS)
def test_examples_build_with_pkg_config(language, found, tmp_path):
    for name in NAMES:
        compiler = f"{COMPILERS[language]} {STRICT} '{EXAMPLES / name}.c' -o {name}"
        shell(f"{compiler} $(pkg-config --cflags --libs loquo)", env=found, cwd=tmp_path)
    check_examples(tmp_path, found)


def test_a_static_link_leaves_internal_names_to_the_program(found, tmp_path):
    (tmp_path / "own.c").write_text("int json_parse, arena_alloc, buffer_append;\n")
    flags = "$(pkg-config --static --cflags --libs loquo | sed s/-lloquo/-l:libloquo.a/)"
    shell(f"cc '{EXAMPLES}/tokenize.c' own.c {flags} -o tokenize", env=found, cwd=tmp_path)
    assert shell(tmp_path / "tokenize", LLAMA, "a").startswith("1\t<s>\n")


@pytest.mark.parametrize(("language", "target"), [("C", "loquo"), ("CXX", "static")])
def test_examples_build_with_find_package(language, target, prefix, tmp_path):
    suffix = ".c" if language == "C" else ".cpp"
    for name in NAMES:
        (tmp_path / f"{name}{suffix}").write_text((EXAMPLES / f"{name}.c").read_text())
    lists = (EXAMPLES / "CMakeLists.txt").read_text().replace(".c)", f"{suffix})")
    lists = lists.replace("LANGUAGES C", f"LANGUAGES {language}")
    (tmp_path / "CMakeLists.txt").write_text(lists.replace("loquo::loquo", f"loquo::{target}"))
    shell("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", tmp_path / "build")
    check_examples(tmp_path / "build")


@pytest.mark.parametrize(("library", "table"), [("libloquo.so", "-D"), ("libloquo.a", "-g")])
def test_exports_are_the_listed_symbols(library, table, libdir):
    """Whatever is exported is supported from then on, so adding to symbols.txt is a decision."""
    listed = Path(__file__).with_name("symbols.txt").read_text().split()
    exported = re.findall(r" \w (\S+)", shell("nm", table, "--defined-only", libdir / library))
    assert sorted(exported) == listed


def test_the_header_declares_the_listed_symbols(prefix):
    header = "".join(path.read_text() for path in (prefix / "include").iterdir())
    declared = re.findall(r"^LQ_API [^(]*\b(lq_\w+)\(", header, re.MULTILINE)
    assert sorted(declared) == Path(__file__).with_name("symbols.txt").read_text().split()


def test_the_library_has_a_soname_and_needs_no_network_library(libdir):
    dynamic = shell("readelf", "--dynamic", libdir / "libloquo.so")
    assert "soname: [libloquo.so.0]" in dynamic
    assert not re.search("curl|microhttpd|mpi|cuda|edit|duckdb", dynamic)


def test_the_man_page_has_every_command_and_option(prefix):
    page = shell("man", "--local-file", prefix / "share/man/man1/loquo.1", env={"LC_ALL": "C"})
    commands = re.findall(r"^  ([a-z]+) ", run("--help").stdout, re.MULTILINE)
    assert "generate" in commands
    for command in commands:
        assert f"\n   {command}\n" in page
        for option in re.findall(r"^  (--\S+)", run(command, "--help").stdout, re.MULTILINE):
            assert re.search(rf"^ +{option}\b", page, re.MULTILINE), option


def test_the_debian_package_declares_its_libraries_and_runs(tmp_path):
    package = max((BUILD / "dist").glob("loquo_*.deb"), key=lambda path: path.stat().st_mtime)
    depends = shell("dpkg-deb", "--field", package, "Depends")
    for library in ["libc6", "libyajl2", "libonig5", "libutf8proc", "zlib1g", "libcurl4"]:
        assert library in depends
    shell("dpkg-deb", "--extract", package, tmp_path)
    job = ["generate", LLAMA, TEXTS[0], "--max-new-tokens", 8]
    assert rows(*job, command=[tmp_path / "usr/bin/loquo"]) == rows(*job)
    for binary in [tmp_path / "usr/bin/loquo", next(tmp_path.rglob("libloquo.so.0"))]:
        check_kernels(binary)
