"""Extracts fresh archives with reader.py: `python3 -m unittest discover spec`.

WARPACK_TEST_BINARY names the warpack to use, by default target/debug/warpack.
"""

import io
import os
import random
import stat
import subprocess
import sys
import tarfile
import tempfile
import unittest
from itertools import accumulate
from pathlib import Path

from test_support import skip_without
from wpk.archive import read_block
from wpk.coded import BIT_PACKING, BYTE_PLANES, HUFFMAN, LZ, MACHINE_CODE, STORED, SYMBOLS
from wpk.container import read_archive
from wpk.frames import read_frame

SPEC = Path(__file__).resolve().parent
WARPACK = Path(os.environ.get("WARPACK_TEST_BINARY", SPEC.parent / "target/debug/warpack")).resolve()


def text(generator: random.Random, size: int) -> bytes:
    words = [bytes(generator.choices(b"etaoinshrdlu", k=generator.randint(2, 9))) for _ in range(300)]
    words += [generator.randbytes(1) for _ in range(20)]
    return b" ".join(generator.choices(words, k=size // 4))[:size]


def array(elements: list[int], width: int) -> bytes:
    return b"".join((element % 256**width).to_bytes(width, "little") for element in elements)


def describe(root: Path) -> dict[Path, tuple[object, ...]]:
    """All that extraction restores of each entry, with the first of its names in place of an inode number."""
    first_names: dict[int, Path] = {}
    described: dict[Path, tuple[object, ...]] = {}
    for path in sorted(root.rglob("*")):
        name, status = path.relative_to(root), path.lstat()
        content = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else status.st_rdev
        keys = [key for key in os.listxattr(path, follow_symlinks=False) if key.startswith("user.")]
        attributes = {key: os.getxattr(path, key) for key in keys}
        first_name = first_names.setdefault(status.st_ino, name)
        described[name] = status.st_mode, status.st_mtime_ns, first_name, attributes, content
    return described


class ReaderTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source = self.home / "source"
        self.source.mkdir()
        self.archive = self.home / "archive.wpk"
        self.random = random.Random(1)

    def warpack(self, *arguments: str | Path, stdin: bytes = b"") -> None:
        run = subprocess.run([WARPACK, *arguments, "--device=cpu", "--overwrite"], input=stdin, capture_output=True)
        self.assertEqual(run.returncode, 0, run.stderr)

    def create(self, *flags: str) -> None:
        self.warpack("create", self.archive, ".", "-C", self.source, *flags)

    def from_tar(self, *members: tuple[str, bytes, bytes]) -> None:
        """Each member is a name, a tar type, and its content or the name that it links to."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for name, tar_type, content in members:
                info = tarfile.TarInfo(name)
                info.type, info.mode = tar_type, 0o6755
                if info.isreg():
                    info.size = len(content)
                elif info.ischr():
                    info.devmajor, info.devminor = content
                else:
                    info.linkname = content.decode()
                tar.addfile(info, io.BytesIO(content))
        self.warpack("from-tar", "-", self.archive, "--block-size=4K", stdin=buffer.getvalue())

    def run_reader(self, directory: Path) -> subprocess.CompletedProcess[str]:
        command: list[str | Path] = [sys.executable, SPEC / "reader.py", self.archive, directory]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def extract(self) -> Path:
        directory = Path(tempfile.mkdtemp(dir=self.home))
        run = self.run_reader(directory)
        self.assertEqual((run.returncode, run.stderr), (0, ""))
        return directory

    def round_trip(self, *flags: str) -> list[tuple[int, bytes]]:
        """Gives each block's stages and the first three bytes of its body, which describe a transform."""
        self.create(*flags)
        restored, expected = describe(self.extract()), describe(self.source)
        self.assertEqual([name for name in restored | expected if restored.get(name) != expected.get(name)], [], flags)
        with self.archive.open("rb") as file:
            archive = read_archive(file)
            frames = [read_frame(file, block.frame_offset) for block in archive.blocks]
        return [(read_block(frame, archive.header)[1].stages, frame.payload.rest()[:3]) for frame in frames]

    def stages_at_each_setting(self, codec: str) -> set[int]:
        """Gives the stages of the first block of each archive."""
        settings = [[f"--level={level}", *size] for level in (1, 3, 9) for size in ([], ["--block-size=4K"])]
        return {self.round_trip(f"--codec={codec}", *flags)[0][0] for flags in settings}

    def write_one_block_each(self, contents: list[bytes]) -> str:
        """No two of the files fit one block of the size that the returned flag sets."""
        block_size = max(map(len, contents))
        self.assertGreater(2 * min(map(len, contents)), block_size)
        for number, content in enumerate(contents):
            (self.source / f"{number:02}").write_bytes(content)
        return f"--block-size={block_size}"

    def assert_refused(self, reason: str, directory: Path | None = None) -> None:
        run = self.run_reader(directory or self.home / "refused")
        self.assertEqual((run.returncode, len(run.stderr.splitlines())), (1, 1), run.stderr)
        self.assertIn(reason, run.stderr)

    def test_every_codec_level_and_block_size(self) -> None:
        (self.source / "text").write_bytes(text(self.random, 140_000))
        (self.source / "text with long runs").write_bytes(self.random.randbytes(700) * 20 + b"=" * 9000)
        for codec, stages in {"store": STORED, "huffman": HUFFMAN, "lz": LZ, "symbols": SYMBOLS, "auto": LZ}.items():
            self.assertEqual(self.stages_at_each_setting(codec), {stages}, codec)

    def test_shared_data_through_increments_and_edits(self) -> None:
        words, numbers = text(self.random, 60_000), [self.random.randrange(5000) for _ in range(20_000)]

        def assert_restored() -> None:
            self.assertEqual(describe(self.extract()), describe(self.source))

        (self.source / "text").write_bytes(words)
        for step in range(3):
            numbers = [number + self.random.randint(-2, 2) for number in numbers]
            (self.source / f"step{step}").write_bytes(b"odd" + array(numbers, 4))
            (self.source / f"text{step}").write_bytes(words[step + 1 :])
            base = ["--base", str(self.archive.rename(self.home / f"{step}.wpk"))] if step else ["--long"]
            self.create("--block-size=30001", *base)
            assert_restored()
        self.assertLess(self.archive.stat().st_size, 30_000)

        self.warpack("join", self.home / "joined.wpk", self.archive)
        self.warpack("delete", self.home / "joined.wpk", "step1", "text", "--output", self.archive)
        for path in (self.source / "step1", self.source / "text", self.home / "1.wpk", self.home / "2.wpk"):
            path.unlink()
        assert_restored()

    def test_machine_code_and_the_high_levels(self) -> None:
        # The calls are spaced unevenly, as in real code. Evenly spaced, they would be coded as an array.
        x86, arm = bytearray(), bytearray()
        plain_x86 = [self.random.randbytes(size).replace(b"\xe8", b"\x90") for size in [1, 2, 3, 5] * 20]
        plain_arm = [0xAA000000 + self.random.getrandbits(24) for _ in range(600)]
        while len(x86) < 90_000:
            x86 += b"".join(self.random.choices(plain_x86, k=2)) + b"\xe8"
            x86 += array([self.random.randrange(9) * 999 - len(x86)], 4)
        while len(arm) < 90_000:
            arm += array(plain_arm[self.random.randrange(100) * 6 :][: self.random.randrange(2, 7)], 4)
            arm += array([0x94000000 + (self.random.randrange(9) * 999 - len(arm) // 4) % 2**26], 4)
        size = self.write_one_block_each([bytes(x86), b"x" + arm, text(self.random, 90_000)])
        for flag in ("--level=10", "--level=19", "--codec=machine-code"):
            found = [(stages, head[0]) for stages, head in self.round_trip(flag, size)]
            self.assertEqual((found[:2], found[2][0]), ([(MACHINE_CODE + LZ, 1), (MACHINE_CODE + LZ, 3)], LZ), flag)

    def test_transforms_at_every_level_and_block_size(self) -> None:
        (self.source / "array").write_bytes(array(self.random.choices(range(70_000, 70_010), k=10_000), 4))
        for codec, transform in {"bitpack": BIT_PACKING, "planes": BYTE_PLANES}.items():
            self.assertTrue(all(stages & transform for stages in self.stages_at_each_setting(codec)), codec)

    def test_byte_planes(self) -> None:
        contents = []
        for width in (2, 4, 8):
            count = 80_000 // width
            rising = list(accumulate(self.random.randrange(-20, 90) for _ in range(count)))
            # As in floating point, eight bits that hardly vary lie between a random sign and a random fraction.
            exponents = self.random.choices((0x7F, 0x80, 0x17F, 0x180), k=count)
            floats = [exponent << (8 * width - 9) | self.random.getrandbits(8 * width - 9) for exponent in exponents]
            top_bytes = self.random.choices(b"\x01\x12\x47\xf3", k=count)
            unrelated = [top << (8 * width - 8) | self.random.getrandbits(8) for top in top_bytes]
            contents += [array(unrelated, width), array(floats, width), b"!" + array(rising, width)]
        flag = self.write_one_block_each(contents)
        blocks = [block for block in self.round_trip("--codec=planes", flag) if block[0] & BYTE_PLANES]
        self.assertLessEqual({BYTE_PLANES + HUFFMAN, BYTE_PLANES + LZ}, {stages for stages, _ in blocks})
        widths_and_mappings = {(width, mapping) for _, (width, _, mapping) in blocks}
        self.assertEqual(widths_and_mappings, {(width, mapping) for width in (2, 4, 8) for mapping in (0, 1, 2)})
        self.assertTrue(any(padding for _, (_, padding, _) in blocks))

    def test_bit_packing(self) -> None:
        contents = []
        for width in (1, 2, 4, 8):
            count = 32_000 // width
            for value_count in (1, 2, 4, 16, 200):
                values = [self.random.getrandbits(8 * width) for _ in range(value_count)]
                elements = self.random.choices(values, k=count)
                for exception in self.random.sample(range(count), 5):
                    elements[exception] = self.random.getrandbits(8 * width)
                contents.append(array(elements, width))
            contents.append(array(self.random.choices(values[:4], k=400) * (count // 400), width))
            contents.append(array(self.random.choices(values[:4], [8, 3, 2, 2], k=count), width))
        labels = [self.random.getrandbits(16) for _ in range(16)]
        contents.append(b"!" + array(self.random.choices(labels, k=16_000), 2))
        flag = self.write_one_block_each(contents)
        blocks = [block for block in self.round_trip("--codec=bitpack", flag) if block[0] & BIT_PACKING]
        self.assertTrue(any(padding for _, (_, padding, _) in blocks))
        self.assertEqual({stages - BIT_PACKING for stages, _ in blocks}, {STORED, HUFFMAN, LZ})
        self.assertEqual({width for _, (width, _, _) in blocks}, {1, 2, 4, 8})
        self.assertEqual({bits for _, (_, _, bits) in blocks}, {0, 1, 2, 4, 8})

    def test_empty_archive(self) -> None:
        self.assertEqual(self.round_trip(), [])

    def test_entries_of_every_kind(self) -> None:
        inner = self.source / "outer/inner"
        inner.mkdir(parents=True)
        for name, size in (("empty", 0), ("small", 1000), ("large", 20_000)):
            content = text(self.random, size)
            (inner / name).write_bytes(content)
            (self.source / f"{name} copy").write_bytes(content)
            (self.source / f"{name} link").hardlink_to(inner / name)
            (self.source / f"{name} link to copy").hardlink_to(self.source / f"{name} copy")
        (self.source / os.fsdecode(b"odd \xff\n name")).symlink_to("../nowhere")
        os.mkfifo(self.source / "fifo")
        os.utime(inner / "small", ns=(0, -1_500_000_001))
        (inner / "large").chmod(0o400)
        inner.chmod(0o1750)
        self.round_trip("--block-size=4K")
        with self.archive.open("rb") as file:
            entries = [member.entry for member in read_archive(file).members]
        self.assertEqual({entry.is_hard_link for entry in entries if entry.origin_distance}, {False, True})

    def test_attributes(self) -> None:
        (self.source / "directory").mkdir()
        (self.source / "file").touch()
        try:
            for path in self.source.iterdir():
                os.setxattr(path, "user.empty", b"")
                os.setxattr(path, "user.binary", b"\0\xff")
        except OSError:
            skip_without("extended attributes")
        self.round_trip()

    def test_several_checksum_pages_and_a_padded_medium(self) -> None:
        (self.source / "large").write_bytes(self.random.randbytes(4100 * 4096))
        self.create("--block-size=4K")
        self.assertGreater(self.archive.read_bytes().count(b"\xf7wf\x81"), 1)
        os.truncate(self.archive, self.archive.stat().st_size + 10240)
        self.assertEqual(describe(self.extract()), describe(self.source))

    def test_several_entry_pages(self) -> None:
        self.from_tar(*((f"directory/{number}", tarfile.REGTYPE, b"%d" % number) for number in range(4200)))
        self.assertGreater(self.archive.read_bytes().count(b"\xf7wf\x04"), 1)
        restored = {path.name.encode(): path.read_bytes() for path in (self.extract() / "directory").iterdir()}
        self.assertEqual(restored, {b"%d" % number: b"%d" % number for number in range(4200)})

    def test_a_terabyte_of_holes(self) -> None:
        pieces = {1 << 20: b"first", (1 << 39) + 12345: b"second"}
        with (self.source / "sparse").open("wb") as output:
            output.truncate(1 << 40)
            for position, piece in pieces.items():
                os.pwrite(output.fileno(), piece, position)
        self.create()
        restored = self.extract() / "sparse"
        self.assertEqual(restored.stat().st_size, 1 << 40)
        self.assertLess(restored.stat().st_blocks * 512, 8 << 20)
        with restored.open("rb") as file:
            for position, piece in pieces.items():
                self.assertEqual(os.pread(file.fileno(), len(piece) + 2, position - 1), b"\0" + piece + b"\0")

    def test_stream_of_unknown_length(self) -> None:
        content = text(self.random, 10_000) + bytes(20_000)
        self.warpack("create", self.archive, "-", "--stdin-name=stream", "--block-size=4K", stdin=content)
        self.assertEqual((self.extract() / "stream").read_bytes(), content)

    def test_the_last_of_a_repeated_name_counts(self) -> None:
        old = text(self.random, 10_000)
        self.from_tar(
            ("file", tarfile.REGTYPE, old),
            ("link", tarfile.LNKTYPE, b"file"),
            ("file", tarfile.REGTYPE, b"new"),
            ("changeling", tarfile.REGTYPE, text(self.random, 10_000)),
            ("changeling", tarfile.SYMTYPE, b"file"),
        )
        restored = self.extract()
        contents = {path.name: path.read_bytes() for path in restored.iterdir()}
        self.assertEqual(contents, {"file": b"new", "link": old, "changeling": b"new"})
        self.assertTrue((restored / "changeling").is_symlink())
        self.assertEqual(stat.S_IMODE((restored / "file").stat().st_mode), 0o755)

    def test_a_device_is_made_or_named(self) -> None:
        self.from_tar(("null", tarfile.CHRTYPE, bytes([1, 3])))
        run = self.run_reader(self.source)
        self.assertEqual(run.returncode, 0, run.stderr)
        if run.stderr:
            self.assertIn("'null' is a device", run.stderr)
            skip_without("the right to make device nodes")
        self.assertEqual((self.source / "null").stat().st_rdev, os.makedev(1, 3))

    def test_no_path_leads_through_a_symbolic_link(self) -> None:
        self.from_tar(("link", tarfile.SYMTYPE, bytes(self.source)), ("link/file", tarfile.REGTYPE, b"content"))
        self.assert_refused("symbolic link")
        self.from_tar(("link/file", tarfile.REGTYPE, b"content"))
        (self.home / "link").symlink_to(self.source)
        self.assert_refused("symbolic link", self.home)
        self.assertEqual(list(self.source.iterdir()), [])

    def test_failures_take_one_line(self) -> None:
        self.assert_refused("No such file")
        (self.source / "file").write_bytes(text(self.random, 1000))
        self.create()
        self.assert_refused("Not a directory", self.archive / "directory")
        self.assert_refused("File exists", self.source)
        whole = self.archive.read_bytes()
        flipped = whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]
        for reason, damaged in {"ends inside": whole[:-1], "follow": whole + b"\1", "wrong CRC": flipped}.items():
            self.archive.write_bytes(damaged)
            self.assert_refused(reason)
