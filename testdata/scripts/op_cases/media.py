"""Images and audio. The files that TensorFlow can't write are put together here."""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from op_cases import Array, Case, Cases, Draw, array


def contents(data: bytes) -> Array:
    return array(data, "string")


def picture(d: Draw, height: int, width: int, channels: int) -> Array:
    """Waves with some noise, which saturate in places."""
    y, x, c = np.ogrid[:height, :width, :channels]
    waves = 128 + 140 * np.sin(y / 3 + c) * np.cos(x / (2 + c)) + d.ints(-12, 12, [height, width, channels])
    return array(waves.clip(0, 255), "uint8")


def segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def noise_jpeg(d: Draw, sampling: Sequence[int], restart: int = 0, adobe: int | None = None) -> bytes:
    """19x21 pixels of random coefficients. A sampling factor is written as 0xHV. Every Huffman code has four bits."""

    def block() -> str:
        values = d.ints(0, 7, [int(d.rng.integers(1, 14))])
        return "".join(f"0011{value:03b}" for value in values) + "0000"

    height, width = 19, 21
    across, down = max(s >> 4 for s in sampling), max(s & 15 for s in sampling)
    units = -(-width // (8 * across)) * -(-height // (8 * down))
    blocks = sum((s >> 4) * (s & 15) for s in sampling)
    coded = b""
    for number, start in enumerate(range(0, units, restart or units)):
        bits = "".join(block() for _ in range(min(restart or units, units - start) * blocks))
        bits += "1" * (-len(bits) % 8)
        coded += bytes([0xFF, 0xD0 + (number - 1) % 8]) if number else b""
        coded += int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    codes = bytes([0, 0, 0, 4, *[0] * 12, 0, 1, 2, 3])
    frame = struct.pack(">BHHB", 8, height, width, len(sampling))
    return b"".join(
        [
            b"\xff\xd8",
            b"" if adobe is None else segment(0xEE, b"Adobe\0\x64\0\0\0\0" + bytes([adobe])),
            segment(0xDB, bytes([0, *range(16, 80)])),
            segment(0xC0, frame + b"".join(bytes([i + 1, s, 0]) for i, s in enumerate(sampling))),
            segment(0xC4, b"\x00" + codes + b"\x10" + codes),
            segment(0xDD, struct.pack(">H", restart)),
            segment(0xDA, bytes([len(sampling), *(b for i in range(len(sampling)) for b in (i + 1, 0)), 0, 63, 0])),
            coded,
            b"\xff\xd9",
        ]
    )


def jpegs(d: Draw) -> Cases:
    color, gray = picture(d, 19, 35, 3), picture(d, 10, 9, 1)
    photo = tf.io.encode_jpeg(color, quality=80).numpy()
    for options in ({}, {"dct_method": "INTEGER_ACCURATE"}, {"fancy_upscaling": False}, {"channels": 1}):
        yield Case("DecodeJpeg", contents(photo), **options)
    for ratio in (2, 4, 8):
        yield Case("DecodeJpeg", contents(photo), ratio=ratio)
        yield Case("DecodeJpeg", contents(noise_jpeg(d, [0x21, 0x11, 0x11])), ratio=ratio)
    yield Case("DecodeJpeg", contents(tf.io.encode_jpeg(color, progressive=True).numpy()))
    yield Case("DecodeJpeg", contents(tf.io.encode_jpeg(color[:9, :3], quality=100, optimize_size=True).numpy()))
    yield Case("DecodeJpeg", contents(tf.io.encode_jpeg(gray, progressive=True).numpy()), channels=3)
    for sampling in ([0x11] * 3, [0x21, 0x11, 0x11], [0x12, 0x11, 0x11], [0x41, 0x11, 0x11], [0x22, 0x21, 0x12]):
        yield Case("DecodeJpeg", contents(noise_jpeg(d, sampling, restart=2)))
    for count, adobe, channels in ((3, 0, 3), (3, 0, 1), (4, None, 0), (4, 0, 3), (4, 2, 3)):
        yield Case("DecodeJpeg", contents(noise_jpeg(d, [0x11] * count, adobe=adobe)), channels=channels, ratio=2)
    for window in ([2, 3, 9, 8], [15, 16, 4, 7], [0, 20, 3, 15]):
        yield Case("DecodeAndCropJpeg", contents(photo), window, channels=3)
    yield Case("DecodeAndCropJpeg", contents(photo), [0, 30, 5, 6], fails=True)
    yield Case("DecodeJpeg", contents(photo[:-150]), fails=True)
    yield Case("DecodeJpeg", contents(photo[:-2]), try_recover_truncated=True)
    yield Case("DecodeJpeg", contents(photo[:100]), try_recover_truncated=True, fails=True)
    yield Case("ExtractJpegShape", contents(photo))
    yield Case("ExtractJpegShape", contents(noise_jpeg(d, [0x11] * 4)), output_type=tf.int64)
    yield Case("EncodeJpeg", color)
    yield Case("EncodeJpeg", color[:10, :7], quality=30, chroma_downsampling=False, density_unit="cm", x_density=7)
    yield Case("EncodeJpeg", gray, format="grayscale", quality=100, xmp_metadata="<x/>")
    yield Case("EncodeJpegVariableQuality", color[:6, :18], np.int32(60))


def png(d: Draw, color_type: int, depth: int, **chunks: bytes) -> bytes:
    """3x5 random pixels."""

    def chunk(kind: str, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind.encode() + body + struct.pack(">I", zlib.crc32(kind.encode() + body))

    row_bytes = -(-5 * depth * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[color_type] // 8)
    rows = b"".join(b"\0" + bytes(row_bytes * (y == 0)) + d.rng.bytes(row_bytes * (y > 0)) for y in range(3))
    header = struct.pack(">IIBBBBB", 5, 3, depth, color_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind, body) for kind, body in parts.items())


def pngs(d: Draw) -> Cases:
    palette = d.rng.bytes(48)
    files = [png(d, color_type, depth) for color_type in (0, 2, 4, 6) for depth in (8, 16)]
    files += [png(d, 0, 1), png(d, 0, 4, tRNS=bytes(2)), png(d, 2, 8, tRNS=bytes(6))]
    files += [png(d, 3, 4, PLTE=palette), png(d, 3, 4, PLTE=palette, tRNS=d.rng.bytes(9))]
    for file in files:
        for channels in (0, 1, 3, 4):
            yield Case("DecodePng", contents(file), channels=channels)
        yield Case("DecodePng", contents(file), channels=1, dtype=tf.uint16)
    for chunks in ({"sRGB": b"\0"}, {"gAMA": struct.pack(">I", 70000)}):
        yield Case("DecodePng", contents(png(d, 2, 8, **chunks)), channels=1)
    yield Case("DecodePng", contents(files[2][:-20]), fails=True)


def gif(d: Draw, *frames: tuple[int, int, int, int]) -> bytes:
    """Each frame is (left, top, width, height) on a screen of 5x4, and has a transparent colour."""
    file = b"GIF89a" + struct.pack("<HHBBB", 5, 4, 0xF6, 0, 0) + d.rng.bytes(12) + bytes(372)
    for frame in frames:
        codes = bytes([128, *d.ints(0, 3, [frame[2] * frame[3]]), 129])  # with 128 colours, each code is a byte
        file += b"!\xf9\x04\x09\0\0\x02\0," + struct.pack("<HHHHBBB", *frame, 0, 7, len(codes)) + codes + b"\0"
    return file + b";"


def bmp(d: Draw, depth: int, height: int) -> bytes:
    rows = d.rng.bytes((3 * depth // 8 + 3) // 4 * 4 * abs(height))
    return b"BM" + struct.pack("<IIIIiiHH", 54 + len(rows), 0, 54, 40, 3, height, 1, depth) + bytes(24) + rows


def any_format(d: Draw) -> Cases:
    still, animation = gif(d, (0, 0, 5, 4)), gif(d, (1, 1, 2, 2), (0, 0, 5, 4), (2, 1, 3, 2))
    photo, drawing, bitmap = tf.io.encode_jpeg(picture(d, 3, 4, 3)).numpy(), png(d, 2, 8), bmp(d, 24, 2)
    for file in (photo, drawing, still):
        for op in ("DecodeJpeg", "DecodePng", "DecodeGif"):
            yield Case(op, contents(file))
        yield Case("DecodeBmp", contents(file), fails=True)
    for file in (photo, drawing, animation, bitmap):
        for dtype in (tf.uint8, tf.uint16, tf.float32):
            yield Case("DecodeImage", contents(file), dtype=dtype, expand_animations=dtype != tf.uint16, slack=0)
    yield Case("DecodeGif", contents(animation))
    yield Case("DecodeGif", contents(gif(d, (1, 1, 3, 2))))
    yield Case("DecodePng", contents(animation), fails=True)
    yield Case("DecodeJpeg", contents(bitmap), fails=True)
    yield Case("DecodeImage", contents(b"plain text"), fails=True)
    for depth, height in ((8, 2), (24, -3), (32, 2)):
        for channels in (0, 3, 4):
            yield Case("DecodeBmp", contents(bmp(d, depth, height)), channels=channels)
    yield Case("DecodeBmp", contents(bitmap[:-5]), fails=True)


def audio(d: Draw) -> Cases:
    sound = array([[-2, 1], [0.5 / 32768, -1.5 / 32768], *d.between(-1, 1, [5, 2])])
    yield Case("EncodeWav", sound, 8000)
    file = tf.audio.encode_wav(sound, 22050).numpy()
    sizes: list[dict[str, Any]] = [
        {},
        {"desired_channels": 1, "desired_samples": 3},
        {"desired_channels": 3, "desired_samples": 9},
    ]
    for options in sizes:
        yield Case("DecodeWav", contents(file), **options)
    yield Case("DecodeWav", contents(file[:12] + b"JUNK\2\0\0\0ab" + file[12:36] + b"LIST\4\0\0\0abcd" + file[36:]))
    for bad in (file[:-3], file[:30], b"RIFX" + file[4:], file[:34] + b"\x08" + file[35:]):
        yield Case("DecodeWav", contents(bad), fails=True)
    for window, stride, squared in ((16, 8, False), (21, 30, True), (2, 40, True), (3, 40, False), (80, 1, False)):
        yield Case("AudioSpectrogram", d(70, 2), window_size=window, stride=stride, magnitude_squared=squared)
    yield Case("Mfcc", d.between(0, 4, [1, 2, 129]), 16000)
    limits: dict[str, Any] = {"lower_frequency_limit": 0.0, "upper_frequency_limit": 4000.0}
    yield Case("Mfcc", d.between(0, 4, [2, 2, 17]), 8000, filterbank_channel_count=9, dct_coefficient_count=9, **limits)


def cases() -> Cases:
    d = Draw()
    for group in (jpegs, pngs, any_format, audio):
        yield from group(d)
