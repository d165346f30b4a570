"""A reply's bytes as short text, which the store keeps for a replay."""

import base64
import sys
import zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_START = b"\x28\xb5\x2f\xfd"
# To make one takes longer than to pack a reply. Each reply is a whole frame, so it can be shared.
_packer = zstd.ZstdCompressor(level=1)


def packed(reply: bytes) -> str:
    return base64.b64encode(_packer.compress(reply, _packer.FLUSH_FRAME)).decode()


def unpacked(text: str) -> bytes:
    """Earlier versions packed with zlib."""
    data = base64.b64decode(text)
    return zstd.decompress(data) if data.startswith(ZSTD_START) else zlib.decompress(data)
