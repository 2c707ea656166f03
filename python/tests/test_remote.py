import os
import pickle
import subprocess
from pathlib import Path

import pytest
import torch

import warpack
import warpack.torch
from conftest import COMMAND, FILES, run_python


def test_each_call_takes_a_url(tree, s3):
    url = f"{s3}/a.wpk"
    assert warpack.create(url, "data").entries == warpack.verify(url).entries == 9
    warpack.extract(url, "out")
    assert warpack.compare(url) == warpack.compare(url, "out") == []
    Path("data/a.txt").write_text("changed")
    assert warpack.create(f"{s3}/b.wpk", "data", base=url).archive_size < 5000
    with warpack.open(f"{s3}/b.wpk") as archive:
        copy = pickle.loads(pickle.dumps(archive))
        assert archive.read("data/large.txt") == copy.read("data/large.txt") == FILES["data/large.txt"]
        assert {entry.name: data for entry, data in archive.contents("data/a.txt")} == {"data/a.txt": b"changed"}
    tensors = {"w": torch.arange(100_000)}
    warpack.torch.save_file(tensors, f"{s3}/model.wpk")
    assert torch.equal(warpack.torch.load_file(f"{s3}/model.wpk")["w"], tensors["w"])
    assert sorted(os.listdir()) == ["data", "out"]


def test_trouble_raises_what_it_does_for_a_file_and_shows_no_secret(tree, s3):
    with pytest.raises(FileNotFoundError, match="NoSuchKey"):
        warpack.open(f"{s3}/a.wpk")
    with pytest.raises(KeyError), warpack.Writer(f"{s3}/a.wpk") as writer:
        writer.add("f", b"data")
        raise KeyError
    warpack.create(f"{s3}/a.wpk", "data")
    with pytest.raises(FileExistsError):
        warpack.create(f"{s3}/a.wpk", "data")
    web = s3.replace("s3:/", os.environ["AWS_ENDPOINT_URL"])
    with pytest.raises(PermissionError, match="403") as raised:
        warpack.open(f"{web}/a.wpk?token=hunter2")
    assert "hunter2" not in repr(raised.value)
    with pytest.raises(ValueError, match="as text"):
        warpack.verify(Path(f"{s3}/a.wpk"))
    assert warpack._files.shown(f"{web}/a.wpk?token=hunter2") == repr(f"{web}/a.wpk")


def test_a_remote_archive_works_in_the_children_of_a_fork_and_then_in_the_parent(packed, s3):
    subprocess.run([COMMAND, "join", f"{s3}/a.wpk", packed], check=True)
    run = run_python(f"""
        import os, warpack
        archive = warpack.open("{s3}/a.wpk", cache_size=0)
        writer = warpack.Writer("{s3}/b.wpk")
        def is_right(name):
            return archive.read(name) == open(name, "rb").read()
        assert is_right("data/a.txt")
        for _ in range(3):
            if os.fork() == 0:
                raise SystemExit(not is_right("data/large.txt"))
            assert os.wait()[1] == 0
        assert is_right("data/sub/noise")
        writer.close()
    """)
    assert (run.returncode, run.stderr) == (0, "")
    assert warpack.verify(f"{s3}/b.wpk").entries == 0
