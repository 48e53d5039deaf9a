"""The wheel stands on its own."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from installed import LLAMA, T5, check_kernels

import loquo
from harness import ROOT, rows, run, shell

PACKAGE = Path(loquo.__file__).parent
EVERY_LINUX_HAS = re.compile(r"lib(c|m|dl|rt|pthread|resolv|gcc_s|z)\.so")


def count_fatbins(binary):
    return binary.read_bytes().count(0xBA55ED50.to_bytes(4, "little"))


def test_its_command_is_the_same_command(scripts):
    job = ["generate", LLAMA, "The kettle is", "--max-new-tokens", 8]
    assert rows(*job, command=[scripts / "loquo"]) == rows(*job)
    assert run("--version").stdout.split()[1] == loquo.__version__
    run("generate", "--no-such-option", command=[scripts / "loquo"], status=2)


@pytest.mark.parametrize("binary", ["loquo", "_capi.abi3.so"])
def test_it_carries_its_libraries_and_kernels(binary):
    found = re.findall(r"(\S+) => (\S+)", shell("ldd", PACKAGE / binary))
    carried = [Path(path) for name, path in found if not EVERY_LINUX_HAS.match(name)]
    assert carried
    assert {path.parent for path in carried} == {PACKAGE / "libraries"}
    assert (PACKAGE / "libraries" / "libcurl.so.4").exists()
    check_kernels(PACKAGE / binary)


def test_a_missing_build_dependency_is_named_with_its_package(tmp_path):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    with pytest.raises(AssertionError, match=r"install\s+libyajl-dev"):
        shell("cmake", "-S", ROOT, "-B", tmp_path, *nowhere)


@pytest.mark.exhaustive
def test_an_install_from_git_works_without_its_checkout(tmp_path):
    shell("git", "clone", "--quiet", ROOT, tmp_path / "checkout")
    shell(sys.executable, "-m", "venv", tmp_path / "env")
    shell(tmp_path / "env/bin/pip", "install", f"git+file://{tmp_path}/checkout")
    shutil.rmtree(tmp_path / "checkout")
    # Another build's CUDA kernels are not the same bytes, so they are counted.
    built = next(tmp_path.glob("env/lib/*/site-packages/loquo/_capi.abi3.so"))
    assert count_fatbins(built) == count_fatbins(PACKAGE / built.name)
    for task, command, model in [
        ("text-generation", "generate", LLAMA),
        ("translation", "translate", T5),
    ]:
        stream = f"loquo.pipeline({task!r}, {str(model)!r}).stream('Rain', max_length=12)"
        program = f"import loquo; print(*{stream}, sep='', end='')"
        (wanted,) = rows(command, model, "Rain", "--max-length", 12)
        assert shell(tmp_path / "env/bin/python", "-c", program, cwd=tmp_path) == wanted["text"]
