import sys
from pathlib import Path

import pytest
from installed import BUILD

from harness import shell


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installed copy, moved after installing to show that it holds no path of its own."""
    scratch = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", BUILD, "--prefix", scratch / "first")
    return (scratch / "first").rename(scratch / "moved")


@pytest.fixture(scope="session")
def libdir(prefix):
    return next(prefix.rglob("libloquo.so")).parent


@pytest.fixture(scope="session")
def found(libdir):
    """The variables by which compilers and programs find that copy."""
    return {"PKG_CONFIG_PATH": libdir / "pkgconfig", "LD_LIBRARY_PATH": libdir}


@pytest.fixture(scope="session")
def scripts():
    """The folder where pip put the wheel's command."""
    return Path(sys.executable).parent
