import json
import random
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import fails, rows, run
from mock_hub import NAME, MockHub, entry_of, only_hub

WEIGHTS = "model.safetensors"
NEEDED = {
    "config.json": b'{"model_type": "gpt2"}',
    "tokenizer.json": b"{}",
    "vocab.json": b"for a slow tokenizer",
    "1_Pooling/config.json": b"{ }",
    "additional_chat_templates/tool use#1.jinja": b"",
    WEIGHTS: random.Random(0).randbytes(50_000),
}
SPARE = dict.fromkeys(
    ["README.md", "training_args.bin", "pytorch_model.bin", "onnx/model.onnx", "onnx/config.json"],
    b"no",
)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with only_hub(NEEDED | SPARE, tmp_path / "home", monkeypatch) as server:
        yield server


def pull(*args, **options):
    return Path(rows("pull", NAME, *args, **options)[0]["path"])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def status(code, **headers):
    return lambda handler: handler.reply(code, b"sorry", {"Retry-After": 0, **headers})


def cut(size):
    return lambda handler: handler.send_file(NEEDED[WEIGHTS], cut_at=size)


def sends(content):
    return lambda handler: handler.reply(200, content)


def test_the_cache_is_laid_out_as_huggingface_hub_does_it(hub):
    folder = pull()
    assert folder == hub.folder / "snapshots" / hub.commit
    assert contents(folder) == NEEDED
    assert (hub.folder / "refs" / "main").read_text() == hub.commit
    weights, nested = (entry_of(name, NEEDED[name]) for name in (WEIGHTS, "1_Pooling/config.json"))
    assert (folder / WEIGHTS).readlink() == Path("../../blobs", weights["lfs"]["oid"])
    assert (folder / nested["path"]).readlink() == Path("../../../blobs", nested["oid"])
    assert run("pull", NAME).stdout == f"{folder}\n"


def test_a_tokenizer_needs_no_weights_and_they_can_follow(hub):
    assert set(contents(pull("--tokenizer-only"))) == set(NEEDED) - {WEIGHTS}
    hub.requests.clear()
    pull()
    assert hub.downloads() == [WEIGHTS]


@pytest.mark.parametrize("index", ["model.safetensors.index.json", "pytorch_model.bin.index.json"])
def test_the_index_names_the_shards_to_fetch(hub, index):
    shards = {"a.safetensors": b"1", "b.safetensors": b"2"}
    weight_map = {"x": "a.safetensors", "y": "b.safetensors", "z": "a.safetensors"}
    needed = {"vocab.json": b"v", "merges.txt": b"m", **shards}
    needed[index] = json.dumps({"weight_map": weight_map}).encode()
    hub.files = needed | {"consolidated.safetensors": b"3"}
    assert contents(pull()) == needed


def test_the_config_names_the_weights_to_fetch(hub):
    needed = {"config.json": b'{"transformers_weights": "b.safetensors"}'}
    needed["b.safetensors"] = bytes(99)
    hub.files = needed | {WEIGHTS: bytes(50)}
    assert contents(pull()) == needed


@pytest.mark.parametrize("name", ["tuned.safetensors", "best.pth", "last.pt"])
def test_the_only_file_of_weights_may_have_any_name(hub, name):
    hub.files = {"config.json": b"{}", name: b"1"}
    assert contents(pull()) == hub.files


def test_a_checkpoint_that_is_one_file_gives_its_path(hub):
    hub.files = {"gnmt.pth": b"zip", "README.md": b"no"}
    assert pull().read_bytes() == b"zip"


@pytest.mark.parametrize(
    ("file", "named"), [("model.onnx", "ONNX"), ("tf_model.h5", "no safetensors")]
)
def test_another_format_is_named_before_any_download(hub, file, named):
    hub.files = {"config.json": b"{}", file: b"{}"}
    fails("pull", NAME, saying=[NAME, named])
    assert hub.downloads() == []


def test_a_long_list_of_files_comes_in_pages(hub):
    hub.page_size = 2
    assert contents(pull()) == NEEDED


def test_revisions(hub):
    hub.revisions.append("refs/pr/1")
    folder = pull("--revision", "refs/pr/1")
    assert (hub.folder / "refs/refs/pr/1").read_text() == hub.commit
    assert pull("--revision", hub.commit, env={"HF_HUB_OFFLINE": 1}) == folder
    fails("pull", NAME, "--revision", "v9", saying=["404", "--revision"])
    fails("pull", NAME, "--revision", "../x", saying="--revision", status=2)


def test_pull_follows_a_new_commit_and_fetches_only_what_changed(hub):
    pull()
    hub.commit, hub.files["config.json"] = "2" * 40, b'{"new": 1}'
    hub.requests.clear()
    assert contents(pull()) == NEEDED | {"config.json": b'{"new": 1}'}
    assert hub.downloads() == ["config.json"]


def test_a_failed_update_leaves_the_cached_model_in_use(hub):
    folder = pull()
    hub.commit, hub.files[WEIGHTS] = "2" * 40, b"new"
    hub.faults[WEIGHTS] = [status(403)]
    fails("pull", NAME, saying="403")
    assert pull(env={"HF_HUB_OFFLINE": "true"}) == folder


def test_offline(hub):
    offline = {"HF_HUB_OFFLINE": 1}
    fails("pull", NAME, env=offline, saying=[NAME, "HF_HUB_OFFLINE"])
    assert hub.requests == []
    pull("--tokenizer-only")
    fails("pull", NAME, env=offline, saying="only partly")


@pytest.mark.parametrize(
    ("variable", "inside"),
    [
        ("HF_HUB_CACHE", "."),
        ("HUGGINGFACE_HUB_CACHE", "."),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
    ],
)
def test_variables_place_the_cache(hub, tmp_path, variable, inside):
    folder = pull(env={"HF_HOME": None, "HOME": tmp_path, variable: "~/there"})
    assert folder.parents[2] == tmp_path / "there" / inside


def test_the_token_comes_from_the_variable_or_the_login_file(hub):
    def sent(**variables):
        hub.requests.clear()
        pull(env=variables)
        return hub.tokens()

    assert sent() == {None}
    (hub.cache.parent / "token").write_text("hf_saved\r\n")
    assert sent() == {"Bearer hf_saved"}
    assert sent(HF_TOKEN="hf_given") == {"Bearer hf_given"}
    assert sent(HF_HUB_DISABLE_IMPLICIT_TOKEN=1) == {None}
    assert "secret" not in fails("pull", NAME, env={"HF_TOKEN": "secret\nX: 1"}, saying="HF_TOKEN")


def test_the_token_stays_behind_after_a_redirect(hub):
    with MockHub(NEEDED) as storage:
        path = f"/{NAME}/resolve/{hub.commit}/"
        hub.faults[WEIGHTS] = [status(302, Location=storage.url + path + WEIGHTS)]
        hub.faults["config.json"] = [status(307, Location=path + "config.json")]
        assert contents(pull(env={"HF_TOKEN": "hf_x"})) == NEEDED
        assert storage.tokens() == {None}
    assert hub.tokens() == {"Bearer hf_x"}


def test_a_redirect_leads_neither_to_a_local_file_nor_round_for_ever(hub, tmp_path):
    (tmp_path / "local").write_bytes(NEEDED[WEIGHTS])
    hub.faults[WEIGHTS] = [status(302, Location=(tmp_path / "local").as_uri())]
    fails("pull", NAME, saying=WEIGHTS)
    hub.faults[WEIGHTS] = [status(302, Location=WEIGHTS)] * 50
    fails("pull", NAME, saying="redirects")


@pytest.mark.parametrize("target", ["api", WEIGHTS])
@pytest.mark.parametrize(
    ("code", "mend"), [(401, "HF_TOKEN"), (403, "HF_TOKEN"), (404, "check the name")]
)
def test_a_refusal_is_explained_and_not_retried(hub, target, code, mend):
    hub.faults[target] = [status(code, **{"X-Error-Message": "the hub's words"})]
    fails("pull", NAME, saying=[NAME, code, mend, "the hub's words"])


@pytest.mark.parametrize("target", ["api", WEIGHTS])
def test_passing_faults_are_retried_but_not_for_ever(hub, target):
    hub.faults[target] = [status(503)] * 5
    fails("pull", NAME, saying=["503", "5 attempts"])
    hub.faults[target] = [status(code) for code in (429, 500, 502, 504)]
    assert contents(pull()) == NEEDED


def test_a_cut_download_goes_on_from_where_it_stopped(hub):
    hub.faults[WEIGHTS] = [cut(1000), cut(2000), status(401)]
    fails("pull", NAME, saying=WEIGHTS)
    assert not (hub.folder / "snapshots" / hub.commit / WEIGHTS).exists()
    assert contents(pull()) == NEEDED
    assert hub.ranges(WEIGHTS) == [None, "bytes=1000-", "bytes=3000-", "bytes=3000-"]


@pytest.mark.parametrize("answer", [sends(NEEDED[WEIGHTS]), status(416)])
def test_a_server_need_not_honour_ranges(hub, answer):
    hub.faults[WEIGHTS] = [cut(1000), answer]
    assert contents(pull()) == NEEDED


@pytest.mark.parametrize("size", [10, 50_000, 60_000])
def test_a_bad_earlier_part_is_replaced(hub, size):
    digest = entry_of(WEIGHTS, NEEDED[WEIGHTS])["lfs"]["oid"]
    (hub.folder / "blobs").mkdir(parents=True)
    (hub.folder / "blobs" / f"{digest}.incomplete").write_bytes(b"x" * size)
    assert contents(pull()) == NEEDED


@pytest.mark.parametrize("file", ["config.json", WEIGHTS])
@pytest.mark.parametrize("change", [-1, 0, 1])
def test_a_corrupt_download_never_enters_the_cache(hub, file, change):
    wrong = b"x" * (len(NEEDED[file]) + change)
    hub.faults[file] = [sends(wrong)] * 2
    fails("pull", NAME, saying=[file, "more than" if change > 0 else "corrupt"])
    assert not any(content.startswith(b"xx") for content in contents(hub.cache).values())


def test_a_cached_file_that_was_cut_or_lost_comes_again(hub):
    folder = pull()
    (folder / WEIGHTS).write_bytes(b"cut")
    (folder / "config.json").resolve().unlink()
    assert contents(pull()) == NEEDED


def test_a_full_disk_is_an_error_and_the_next_run_resumes(hub):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    fails("pull", NAME, preexec_fn=limit, saying="File too large")
    assert contents(pull()) == NEEDED
    assert hub.ranges(WEIGHTS) == [None, "bytes=20000-"]


def test_a_file_too_large_for_the_disk_is_refused_at_once(hub):
    hub.entries = [entry_of(WEIGHTS, b"") | {"size": 1 << 60}]
    fails("pull", NAME, saying=["no room", "HF_HUB_CACHE"])


@pytest.mark.parametrize(
    "change",
    [
        {"path": "../../../../config.json"},
        {"path": "1_a/../../config.json"},
        {"oid": "../../../../" + "a" * 28},
        {"size": -1},
        {"size": "1"},
    ],
)
def test_a_list_of_files_can_not_point_outside_the_cache(hub, tmp_path, change):
    hub.entries = [entry_of("config.json", b"{}") | change, entry_of(WEIGHTS, NEEDED[WEIGHTS])]
    fails("pull", NAME, saying=NAME)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("reply", [b'{"sha": "../../x"}', b"<html>Sign in</html>", b"[]", b""])
def test_a_reply_that_names_no_commit_is_refused(hub, reply):
    hub.faults["api"] = [sends(reply)]
    fails("pull", NAME, saying=[hub.url, "reply"])


def test_two_processes_share_one_download(hub):
    listed = threading.Barrier(2, timeout=60)

    def when_both_have_started(handler):
        listed.wait()
        handler.reply(200, json.dumps({"sha": hub.commit}).encode())

    hub.faults["api"] = [when_both_have_started] * 2
    with ThreadPoolExecutor() as pool:
        folders = list(pool.map(lambda _: pull(), range(2)))
    assert [contents(folder) for folder in folders] == [NEEDED] * 2
    assert hub.downloads().count(WEIGHTS) == 1


@pytest.mark.parametrize("path", ["./tiny", "a/b/c", "/absent", "gnmt.pth", "out/tokenizer.json"])
def test_a_missing_path_is_not_sought_on_the_hub(hub, tmp_path, path):
    fails("pull", path, cwd=tmp_path, saying=[path, "No such file"])
    assert hub.requests == []


def test_a_folder_comes_before_a_hub_name(hub, tmp_path):
    (tmp_path / NAME).mkdir(parents=True)
    assert pull(cwd=tmp_path) == Path(NAME)
    fails("pull", NAME, "--revision", "v1", cwd=tmp_path, saying="--revision", status=2)
    assert hub.requests == []
