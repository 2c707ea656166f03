import gc
import io
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch._subclasses import FakeTensorMode

import warpack
from conftest import IDENTITY, RECIPIENT, REPOSITORY, flip
from warpack.torch import last_route, load_file, load_metadata, save_file

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
on_each_route = pytest.mark.parametrize(
    "way",
    [
        pytest.param({"device": "cpu"}, id="cpu"),
        *(
            pytest.param({"device": "cuda", "route": name}, id=name, marks=needs_gpu)
            for name in ("auto", "gpu", "host")
        ),
    ],
)


def weights(count=3, seed=0, shape=(700, 1001)):
    generator = torch.Generator().manual_seed(seed)
    return {f"w{number}": (0.02 * torch.randn(shape, generator=generator)).bfloat16() for number in range(count)}


def exact(tensors):
    """A form that compares bit for bit, whatever the type."""
    flat = {key: tensor.cpu().reshape(-1).view(torch.uint8).numpy().tobytes() for key, tensor in tensors.items()}
    return {key: (tensor.dtype, tensor.shape, flat[key]) for key, tensor in tensors.items()}


def of_every_type():
    """Tensors of each of PyTorch's types that safetensors itself can save."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for dtype in {value for value in vars(torch).values() if isinstance(value, torch.dtype)}:
        name = str(dtype)
        if re.search(r"q(u?)int|bits|int[1-7]$", name):
            continue
        raw = torch.randint(2 if dtype == torch.bool else 256, (5, 6 * dtype.itemsize), generator=generator)
        tensor = raw.to(torch.uint8).view(dtype)
        try:
            safetensors.torch.save({name: tensor})
        except (KeyError, ValueError, safetensors.SafetensorError):
            continue
        tensors[name] = tensor
    assert len(tensors) >= 18
    return tensors | {"scalar": torch.tensor(1.5), "empty": torch.zeros(3, 0), 'é "': torch.ones(1)}


@on_each_route
def test_every_type_goes_both_ways_with_safetensors(way):
    tensors = of_every_type()
    safetensors.torch.save_file(tensors, "real.safetensors", {"a": "é"})
    save_file({key: tensor.to(way["device"]) for key, tensor in tensors.items()}, "m.wpk", {"a": "é"})
    assert warpack.open("m.wpk").read("model.safetensors") == Path("real.safetensors").read_bytes()
    warpack.create("real.wpk", "real.safetensors")
    loaded = load_file("real.wpk", **way)
    assert exact(loaded) == exact(safetensors.torch.load_file("real.safetensors")) == exact(tensors)
    assert {tensor.device.type for tensor in loaded.values()} == {way["device"]}
    assert load_metadata("m.wpk") == {"a": "é"}


@on_each_route
def test_views_shared_memory_and_parameters_are_saved_by_their_values(way):
    matrix = torch.arange(12.0, device=way["device"]).reshape(3, 4)
    numbers = torch.complex(matrix, matrix)
    tensors = {"a": matrix, "tied": matrix, "turned": matrix.T, "one": matrix[1:2, 2], "wide": matrix[0].expand(2, 4)}
    tensors |= {"learnt": torch.nn.Parameter(matrix), "conjugate": numbers.conj(), "negated": numbers.conj().imag}
    save_file(tensors, memory := io.BytesIO())
    loaded = load_file(memory, **way)
    assert loaded.keys() == tensors.keys() and all(torch.equal(loaded[key], tensors[key]) for key in tensors)


@pytest.mark.parametrize(
    "tensors",
    [
        {"a": 1},
        {1: torch.ones(1)},
        {"__metadata__": torch.ones(1)},
        {"a": torch.ones(1, device="meta")},
        [1],
        {"a": torch.ones(2).to_sparse()},
        {"a": torch.ones(1, dtype=torch.complex128)},
    ],
)
def test_what_cannot_be_saved_leaves_the_old_checkpoint(tensors):
    Path("m.wpk").write_text("old")
    with pytest.raises((TypeError, ValueError)):
        save_file(tensors, "m.wpk")
    assert os.listdir() == ["m.wpk"] and Path("m.wpk").read_text() == "old"


def write_shards(directory, tensors, has_index=True):
    os.makedirs(directory, exist_ok=True)
    places = {key: f"model-{number:05}-of-{len(tensors):05}.safetensors" for number, key in enumerate(tensors, 1)}
    for key, name in places.items():
        safetensors.torch.save_file({key: tensors[key]}, f"{directory}/{name}")
    if has_index:
        Path(directory, "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    Path(directory, "pytorch_model.bin").write_bytes(b"cos\nabort\n(tR.")


@on_each_route
@pytest.mark.parametrize("has_index", [True, False])
def test_a_sharded_model_loads_from_an_encrypted_increment(way, has_index):
    old = weights()
    new = old | {"w1": old["w1"] * 1.01}
    write_shards("model", old, has_index)
    warpack.create("old.wpk", "model", recipient=RECIPIENT, volume_size="1M", long=True)
    write_shards("model", new, has_index)
    summary = warpack.create("new.wpk", "model", base="old.wpk", identity=IDENTITY, checksum=True)
    assert summary.archive_size < old["w1"].nbytes / 2
    assert exact(load_file("old.wpk", identity=IDENTITY, **way)) == exact(old)
    with warpack.open("new.wpk", identity=IDENTITY) as archive:
        assert exact(load_file(archive, **way)) == exact(new)
        assert exact(load_file(archive, keys=["w1"], **way)) == exact({"w1": new["w1"]})
        assert list(load_file(archive, member="model/model-00003-of-00003.safetensors", **way)) == ["w2"]
        assert load_file(archive, keys=[], **way) == {}


def test_a_model_that_is_missing_ambiguous_or_incomplete_is_named():
    write_shards("a", weights(shape=[3]))
    write_shards("b", weights(2, shape=[3]), has_index=False)
    write_shards("c", weights(shape=[3]))
    os.remove("b/model-00001-of-00002.safetensors")
    os.replace("c/model-00001-of-00003.safetensors", "c/model-00002-of-00003.safetensors")
    os.mkdir("d")
    warpack.create("m.wpk", ["a", "b", "c", "d"])
    assert list(load_file("m.wpk", member="a", keys=iter(["w2", "w0"]))) == ["w2", "w0"]
    for options, kind, message in [
        ({}, ValueError, "several models.*a/model.safetensors.index.json"),
        ({"member": "a", "keys": ["w0", "w9"]}, KeyError, "no tensor 'w9'"),
        ({"member": "b"}, FileNotFoundError, "b/model-00001-of-00002"),
        ({"member": "c", "keys": ["w1"]}, warpack.CheckpointError, "lacks the tensor 'w1'"),
        ({"member": "d"}, FileNotFoundError, "no file in d/"),
        ({"member": "a/pytorch_model.bin"}, warpack.CheckpointError, "not a safetensors file"),
        ({"member": "a", "route": "gpu"}, warpack.DeviceError, "NVIDIA"),
    ]:
        with pytest.raises(kind, match=message):
            load_file("m.wpk", **options)
        assert last_route() is None


def test_a_model_is_found_among_what_usually_lies_around_it():
    write_shards("model", tensors := weights(shape=[3]), has_index=False)
    write_shards("model/checkpoint-500", weights(1, 1, [3]))
    Path("model/._model.safetensors").write_text("From macOS.")
    warpack.create("m.wpk", "model")
    assert exact(load_file("m.wpk")) == exact(tensors)
    assert exact(load_file("m.wpk", member="model/checkpoint-500")) == exact(weights(1, 1, [3]))
    safetensors.torch.save_file(weights(1, shape=[3]), "model/adapter.safetensors")
    warpack.create("n.wpk", "model")
    with pytest.raises(ValueError, match=r"several models.*'model/model-\*-of-00003.safetensors'"):
        load_file("n.wpk")
    assert exact(load_file("n.wpk", member="model/model-*-of-00003.safetensors")) == exact(tensors)


def test_a_hugging_face_cache_loads_through_its_links():
    write_shards("hub/snapshots/main", tensors := weights(shape=[3]))
    for directory in ("hub/blobs", "hub/.no_exist/main"):
        os.makedirs(directory)
    Path("hub/.no_exist/main/model.safetensors").touch()
    for number, path in enumerate(list(Path("hub/snapshots/main").iterdir())):
        path.rename(f"hub/blobs/{number}")
        path.symlink_to(f"../../blobs/{number}")
    warpack.create("m.wpk", "hub")
    assert exact(load_file("m.wpk")) == exact(tensors)
    warpack.create("links.wpk", "hub/snapshots")
    with pytest.raises(FileNotFoundError, match="which is not in the archive"):
        load_file("links.wpk")


def test_tensors_without_memory_are_never_read_or_written():
    save_file({"a": torch._efficientzerotensor(5)}, "m.wpk")
    assert load_file("m.wpk")["a"].tolist() == [0] * 5
    with FakeTensorMode():
        with pytest.raises(ValueError, match="no memory"):
            load_file("m.wpk")
        with pytest.raises(ValueError, match="no data"):
            save_file({"a": torch.ones(5)}, "n.wpk")


def test_a_writer_holds_several_checkpoints():
    with warpack.Writer("m.wpk") as writer:
        writer.add("config.json", b"{}")
        for seed in (1, 2):
            save_file(weights(1, seed), writer, member=f"{seed}.safetensors")
    assert exact(load_file("m.wpk", member="2.safetensors")) == exact(weights(1, 2))


def tensor(dtype="U8", shape=(4,), offsets=(0, 4)):
    return json.dumps({"dtype": dtype, "shape": shape, "data_offsets": offsets})


LIES = {
    "past the end": f'{{"a":{tensor(shape=[8], offsets=[0, 8])}}}',
    "short of the end": f'{{"a":{tensor(shape=[2], offsets=[0, 2])}}}',
    "a gap": f'{{"a":{tensor(shape=[2], offsets=[2, 4])}}}',
    "an overlap": f'{{"a":{tensor()},"b":{tensor()}}}',
    "a repeated key": f'{{"a":{tensor()},"a":{tensor("I8")}}}',
    "a huge shape": f'{{"a":{tensor(shape=[1 << 40])}}}',
    "a shape that wraps": f'{{"a":{tensor(shape=[(1 << 62) + 1, 4])}}}',
    "many dimensions": f'{{"a":{tensor(shape=[1 << 62] * 200_000)}}}',
    "a huge empty shape": f'{{"a":{tensor()},"b":{tensor(shape=[0, 1 << 62, 1 << 62], offsets=[4, 4])}}}',
    "negative lengths": f'{{"a":{tensor(shape=[-2, -2])}}}',
    "a fraction": f'{{"a":{tensor(shape=[4.0])}}}',
    "a truth": f'{{"a":{tensor(shape=[True, 4])}}}',
    "reversed offsets": f'{{"a":{tensor(offsets=[4, 0])}}}',
    "an unknown type": f'{{"a":{tensor("O")}}}',
    "odd rows of 4 bits": f'{{"a":{tensor("F4", [8, 1])}}}',
    "bad metadata": f'{{"__metadata__":{{"a":1}},"a":{tensor()}}}',
    "no fields": '{"a":3}',
    "no object": "[]",
    "deep nesting": "[" * 200_000,
    "no JSON": "\0",
}


@on_each_route
@pytest.mark.parametrize("header", LIES.values(), ids=LIES)
def test_a_lying_header_raises(header, way):
    with warpack.Writer("m.wpk") as writer:
        for name, text in (("lie", header), ("truth", f'{{"a":{tensor()}}}')):
            writer.add(name, len(text).to_bytes(8, "little") + text.encode() + b"abcd")
    assert bytes(load_file("m.wpk", member="truth")["a"].tolist()) == b"abcd"
    with pytest.raises(warpack.CheckpointError):
        load_file("m.wpk", member="lie", **way)


@on_each_route
def test_damage_raises_and_frees_the_tensors_while_the_exception_lives(way):
    def used():
        if way["device"] == "cuda":
            return torch.cuda.memory_allocated()
        return sum(type(found) is torch.Tensor for found in gc.get_objects())

    save_file(weights(8), "m.wpk")
    flip("m.wpk", os.path.getsize("m.wpk") * 9 // 10)
    gc.collect()
    before = used()
    with pytest.raises(warpack.DamagedError) as raised:
        load_file("m.wpk", **way)
    assert used() == before and raised.value and last_route() is None
    assert exact(load_file("m.wpk", keys="w0", **way)) == exact(weights(1))


@on_each_route
def test_large_loads_are_exact_side_by_side_and_tell_their_route(way):
    generator = torch.Generator().manual_seed(0)
    tensors = weights(6, shape=(3000, 4001) if way["device"] == "cuda" else (1000, 1001))
    tensors |= {"zeros": torch.zeros(5 << 20), "noise": torch.randint(256, [5 << 20], generator=generator).byte()}
    tensors |= {"mask": torch.rand(5 << 20, generator=generator) < 0.1, "count": torch.arange(1 << 20)}
    save_file(tensors, "m.wpk")
    expected, size = exact(tensors), sum(tensor.nbytes for tensor in tensors.values())

    def load(_):
        seen = []
        assert exact(load_file("m.wpk", progress=seen.append, **way)) == expected
        assert seen[-1].bytes == seen[-1].total_bytes == sum(last_route()) == size
        return last_route()

    with ThreadPoolExecutor(3) as pool:
        for route in pool.map(load, range(3)):
            if way.get("route") == "gpu":
                assert route.gpu_bytes > size * 0.8
            elif way.get("route") != "auto":
                assert route.name == "host"


@needs_gpu
def test_loading_waits_for_work_on_the_memory_that_it_gets():
    save_file(tensors := weights(1, shape=(4000, 4000)), "m.wpk")
    load_file("m.wpk", "cuda", route="gpu")
    earlier = torch.empty_like(tensors["w0"], device="cuda")
    torch.cuda._sleep(10**9)
    address = earlier.fill_(1).data_ptr()
    del earlier
    loaded = load_file("m.wpk", "cuda", route="gpu")
    assert loaded["w0"].data_ptr() == address and exact(loaded) == exact(tensors)


@needs_gpu
def test_release_gives_back_all_that_loads_and_failures_have_taken():
    def after_loads():
        load_file("m.wpk", "cuda", route="gpu")
        with pytest.raises(warpack.DamagedError):
            load_file("bad.wpk", "cuda", route="gpu")
        warpack.release()
        # A GPU is closed in the background.
        time.sleep(1)
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0], len(os.listdir("/proc/self/fd"))

    for name in ("m.wpk", "bad.wpk"):
        save_file(weights(4, shape=(4000, 4000)), name)
    flip("bad.wpk", os.path.getsize("bad.wpk") // 2)
    (free, descriptors), _, (free_later, descriptors_later) = (after_loads() for _ in range(3))
    assert free - free_later < 8 << 20 and descriptors_later <= descriptors


@pytest.mark.parametrize(("name", "output"), [("data_set", "read 200 samples"), ("checkpoint", "loaded step 1000")])
def test_the_manuals_examples_run(name, output):
    example = REPOSITORY / f"python/examples/{name}.py"
    assert f"```python\n{example.read_text()}```" in (REPOSITORY / "docs/python.md").read_text()
    assert subprocess.check_output([sys.executable, example], text=True).startswith(output)


def test_a_data_loader_takes_an_archive_to_workers_that_are_spawned(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "python/examples")
    import data_set

    with warpack.Writer("a.wpk") as writer:
        for label in range(4):
            data_set.numpy.save(file := io.BytesIO(), [label])
            writer.add(f"{label}/a.npy", file.getvalue())
    loader = data_set.DataLoader(data_set.Samples("a.wpk"), num_workers=1, multiprocessing_context="spawn")
    assert [(image.item(), label.item()) for image, label in loader] == [(0, 0), (1, 1), (2, 2), (3, 3)]
