"""The peers that gpu_peers.py can time. They are apart from it so that they can be named without torch."""

# name: (nvCOMP's name, chunk bytes, the leading ints of its encode options, and of its decode options)
NVCOMP: dict[str, tuple[str, int, list[int], list[int]]] = {
    "nvcomp-lz4": ("LZ4", 1 << 16, [], []),
    "nvcomp-gdeflate": ("Gdeflate", 1 << 16, [1], []),
    "nvcomp-gdeflate-2": ("Gdeflate", 1 << 16, [2], []),
    "nvcomp-huffman": ("Gdeflate", 1 << 16, [0], []),
    "nvcomp-zstd": ("Zstd", 1 << 16, [], []),
    "nvcomp-zstd-512k": ("Zstd", 1 << 19, [], []),
    "nvcomp-ans": ("ANS", 1 << 16, [], []),
    "nvcomp-bitcomp": ("Bitcomp", 1 << 16, [1, 5], []),
}
STREAMLZ = {"streamlz-1": 1, "streamlz-3": 3, "streamlz-5": 5}
USUAL = [name for name in (*NVCOMP, *STREAMLZ) if name not in ("nvcomp-gdeflate-2", "streamlz-3")]
# The exit status of gpu_peers.py where torch finds no GPU.
NO_CUDA = 77
