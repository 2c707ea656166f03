"""symbols.md."""

from .fields import Fields, cut, require

SPLIT_SIZE = 4096
ESCAPE = 255


def decode(body: Fields, size: int) -> bytes:
    lengths = body.take(body.u8())
    require(all(1 <= length <= 8 for length in lengths), "a symbol's length is not 1 to 8")
    symbols = [body.take(8)[:length] for length in lengths]
    directory = [(split_size, body.u16(), body.u16()) for split_size in cut(size, SPLIT_SIZE)]
    output = bytearray()
    for split_size, code_count, escaped_count in directory:
        require(code_count <= SPLIT_SIZE, "a split has more than 4,096 codes")
        codes = body.take(code_count)
        require(all(code < len(symbols) or code == ESCAPE for code in set(codes)), "a code has no symbol")
        escaped = Fields(body.take(escaped_count), "a split's escaped bytes")
        split = b"".join(escaped.take(1) if code == ESCAPE else symbols[code] for code in codes)
        escaped.finish()
        require(len(split) == split_size, "a split's codes do not give exactly its size")
        output += split
    body.finish()
    return bytes(output)
