"""Strings, regular expressions, Unicode, encodings and hashes."""

import gzip
import sys
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from op_cases import COMPLEX, EDGES, FLOATS, INTEGERS, Array, Case, Cases, Const, Draw, array

MALFORMED = [
    b"a\xffb",
    b"\xe2\x82",
    b"x\xe2\x82y",
    b"\xf0\x9f\x98",
    b"\x80\x80a",
    b"\xed\xa0\x80",
    b"\xc0\xaf",
    b"\xf4\x90\x80",
]


def texts(*values: str | bytes) -> Array:
    return array(list(values), "string")


def sentences(d: Draw, count: int) -> Array:
    pieces = ["a", "Bc", "déf", " ", " ", "  ", ",", "\t", "!?", "日本", "12", "\n"]
    return texts(*("".join(d.rng.choice(pieces, d.rng.integers(0, 7))) for _ in range(count)))


def basics(d: Draw) -> Cases:
    special = "".join(c for c in map(chr, range(sys.maxunicode)) if len(c.upper()) > 1)
    words = texts("Hello, World", "ÀéÎ Straße", "ΟΔΟΣ ΣΑΣ. Σ ΑΣ'Α Α.Σ", "İstanbul ǅ", "a\0B", special, *MALFORMED)
    for op in ("StringLower", "StringUpper"):
        yield Case(op, words)
        yield Case(op, words, encoding="utf-8")
    yield Case("StringStrip", texts(" a b ", "\t\n\v\f\rx\r", "\u00a0x\u0085", "", "  "))
    for unit in ("BYTE", "UTF8_CHAR"):
        yield Case("StringLength", np.concatenate([sentences(d, 6), MALFORMED]).reshape(2, 7), unit=unit)
        word = texts("héllo", "日本語のtext", "abcd")
        for position, length in ((0, 2), (1, 99), (-3, 2), (-2, 9), (4, 1), (2, 0), (1, -1)):
            yield Case("Substr", word, position, length, unit=unit)
        yield Case("Substr", word, d.ints(-3, 3, [3], "int64"), d.ints(0, 4, [3], "int64"), unit=unit)
        yield Case("Substr", word, d.ints(-3, 3, [2, 3]), d.ints(0, 4, [2, 3]), unit=unit)
        yield Case("Substr", array("héllo", "string"), d.ints(-3, 3, [4]), d.ints(0, 4, [4]), unit=unit)
        yield Case("Substr", word, 5, 1, unit=unit, fails=True)
        yield Case("Substr", word, -5, 1, unit=unit, fails=True)
    cube = d(2, 3, 2, dtype="string")
    yield Case("StringJoin", (cube, "k", d(2, 3, 2, dtype="string")), separator=", ")
    yield Case("StringJoin", ("k", d(0, dtype="string")))
    yield Case("StringJoin", (cube, cube[0]), fails=True)
    for axes in (1, [-1], [0, 2], [2, 0], [1, 2, 0], []):
        yield Case("ReduceJoin", cube, axes, separator="|", keep_dims=bool(d(dtype="bool")))
    yield Case("ReduceJoin", d(2, 0, dtype="string"), 1)
    yield Case("ReduceJoin", cube, [1, 1], fails=True)
    yield Case("UnsortedSegmentJoin", d(7, 2, dtype="string"), d.ints(0, 2, [7]), 4, separator=":")
    yield Case("UnsortedSegmentJoin", cube, d.ints(0, 1, [2, 3], "int64"), 2)
    yield Case("UnsortedSegmentJoin", cube, array([0, 2], "int32"), 2, fails=True)


def splits(d: Draw) -> Cases:
    lines = np.concatenate([sentences(d, 8), texts("", " ", "a b ")])
    for delimiter in (" ", " ,", "", "é"):
        for skip_empty in (True, False):
            yield Case("StringSplit", lines, delimiter, skip_empty=skip_empty)
    for separator in ("", " ", "  ", "é"):
        for most in (-1, 0, 1, 2):
            yield Case("StringSplitV2", lines, separator, maxsplit=most)
    yield Case("StringSplit", texts(), " ")
    yield Case("StringSplitV2", lines.reshape(1, -1), " ", fails=True)
    pads: dict[str, Any] = {"separator": "|", "left_pad": "<", "right_pad": ">>"}
    for widths, pad, preserve in (
        ([2], 0, False),
        ([1, 3], -1, False),
        ([3, 2], 1, False),
        ([5], 0, True),
        ([6], 1, True),
    ):
        rows = array([0, 4, 4, 5, 7], "int32" if pad else "int64")
        tokens = d(7, dtype="string")
        yield Case(
            "StringNGrams", tokens, rows, ngram_widths=widths, pad_width=pad, preserve_short_sequences=preserve, **pads
        )
    options: dict[str, Any] = {"ngram_widths": [2], "pad_width": 1, "preserve_short_sequences": False, **pads}
    yield Case("StringNGrams", texts(), array([0, 0, 0], "int64"), **options)
    yield Case("StringNGrams", texts("a", "b"), array([0, 3], "int64"), fails=True, **options)


def regular_expressions(d: Draw) -> Cases:
    lines = np.concatenate([sentences(d, 8), MALFORMED[:3]])
    rules = [
        (r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']', ""),
        (r"\s+", " "),
        (" ", r"[\0]"),
        (r"([aB])(\w)?", r"\2-\1\\"),
        ("x*", "_"),
        ("^.", "^"),
        (r"[^a-z]", "$1"),
        (r"\pL+", r"<\0>"),
        ("(?i)b", "x"),
        (r"\b", "|"),
        ("a", r"\3"),
        ("a", r"x\ny"),
        (r"\s+?", "."),
    ]
    for pattern, rewrite in rules:
        yield Case("StaticRegexReplace", lines, pattern=pattern, rewrite=rewrite)
        yield Case("RegexReplace", lines, pattern, rewrite, replace_global=False)
    for pattern in ("a.*", "a|aBc", r"(?s).*", r"[\w ]*", r"\Qa"):
        yield Case("StaticRegexFullMatch", np.concatenate([lines, texts("a", "aBc", "a\n")]), pattern=pattern)
    yield Case("RegexFullMatch", lines, ".*é.*")
    yield Case("RegexFullMatch", lines, "(", fails=True)


def unicode(d: Draw) -> Cases:
    sample = "a\té日😀\ufffd"
    lines = texts(sample, "", *MALFORMED)
    for errors in ("replace", "ignore"):
        for controls in (False, True):
            options: dict[str, Any] = {"errors": errors, "replace_control_characters": controls, "replacement_char": 63}
            yield Case("UnicodeDecodeWithOffsets", lines, input_encoding="UTF-8", **options)
            yield Case("UnicodeTranscode", lines, input_encoding="utf8", output_encoding="UTF-16-BE", **options)
    yield Case("UnicodeDecode", lines.reshape(2, 5), input_encoding="UTF-8", Tsplits=tf.int32)
    yield Case("UnicodeDecode", lines, input_encoding="UTF-8", errors="strict", fails=True)
    for name in ("UTF-16-BE", "UTF-16-LE", "UTF-16", "UTF-32-BE", "UTF-32-LE", "UTF-32"):
        encoded = sample.encode(name)
        # One at a time, because TensorFlow carries the byte order over from one string to the next.
        for text in (encoded[:-1], "x\ud800y\udc00".encode(name, "surrogatepass"), encoded):
            yield Case("UnicodeDecodeWithOffsets", texts(text), input_encoding=name)
    for name in ("ISO-8859-1", "US-ASCII"):
        yield Case("UnicodeTranscode", lines, input_encoding=name, output_encoding="UTF-8")
    chars, rows = (
        array([65, 233, 0x1F600, -1, 0x110000, 0xD800, 66, 0xFFFF, 0xFDD0], "int32"),
        array([0, 3, 3, 7, 9], "int64"),
    )
    for name in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
        for errors in ("replace", "ignore"):
            yield Case("UnicodeEncode", chars, rows, output_encoding=name, errors=errors, replacement_char=63)
    yield Case("UnicodeEncode", chars, rows, output_encoding="UTF-8", errors="strict", fails=True)
    yield Case("UnicodeScript", array([-1, 0x110000, 0x378, *range(1, 0x10000, 331), 0x10330, 0x1F600], "int32"))


def numbers(d: Draw) -> Cases:
    floats = texts(
        "1.5", " -2e3\t", "+.5", "7.", "inf", "-Infinity", "NaN", "-nan", "1e999", "0x1.8p1", "0x1F", "0." + "1" * 40
    )
    for dtype in (tf.float32, tf.float64):
        yield Case("StringToNumber", floats, out_type=dtype, slack=0)
    for dtype in (tf.int32, tf.int64, tf.uint32, tf.uint64):
        yield Case("StringToNumber", texts(" 12 ", "+3", "007", str(dtype.min), str(dtype.max)), out_type=dtype)
        yield Case("StringToNumber", texts(str(dtype.max + 1)), out_type=dtype, fails=True)
    for bad in ("", "1_0", "1,5", "1 2", "e5"):
        yield Case("StringToNumber", texts(bad), fails=True)
    yield Case("StringToNumber", texts("1.0"), out_type=tf.int32, fails=True)

    values = array([*EDGES, 0.5, 2.5, -1234.5678, 1e-5, 100000, 1e6, 123456789, 1e20])
    for dtype in (*FLOATS, *INTEGERS, *COMPLEX, "bool", "string"):
        yield Case("AsString", d(2, 2, dtype=dtype), optional=True)
    styles: list[dict[str, Any]] = [{}, {"scientific": True}, {"shortest": True}]
    for style in styles:
        yield Case("AsString", values, **style)
        yield Case("AsString", array(values, "float64"), precision=0, **style)
        for fill in ("", "0", "+", "-", " ", "#"):
            yield Case("AsString", values, precision=3, width=11, fill=fill, **style)
    for fill in ("", "0", "+", "-", " "):
        for given in (array([0, -42, 1234567], "int64"), np.array([7, 2**64 - 1], np.uint64), texts("a", "é")):
            yield Case("AsString", given, width=5, fill=fill)
    yield Case("AsString", d(2, dtype="bool"), width=7)
    yield Case("AsString", d(2, dtype="complex64"), width=7, precision=1)

    printed = (values, array([0.1, 1 / 3], "float64"), d(2, dtype="float16"), d(2, dtype="bool"), d(2, dtype="int8"))
    yield Case("StringFormat", printed, template="%s %s, %s %s %s", summarize=-1)
    yield Case(
        "StringFormat", (texts('q"\n', "é\x01"), array("x", "string"), np.int32(3)), template="{}{}{}", placeholder="{}"
    )
    for edge in (0, 1, 2, 3):
        yield Case(
            "StringFormat", (d(7, dtype="int32"), d(3, 2, 5, dtype="int64")), template="%s and %s", summarize=edge
        )
    yield Case("StringFormat", (d(0), d(2, 0), d(0, 2), d(2, 9, 0)), template="%s %s %s %s")
    yield Case("Assert", np.bool_(True), ("fine", d(2)))
    yield Case("Assert", array([False], "bool"), ("x is {}", d(2)), fails=True)
    yield Case("Print", d(2, 2), (), first_n=0)
    yield Case("Print", d(2, dtype="string"), (d(1),), first_n=0)
    yield Case("PrintV2", array("", "string"), end="")


def encodings(d: Draw) -> Cases:
    blobs = texts(*(d.rng.bytes(length) for length in range(6)), b"\xfb\xff")
    for pad in (False, True):
        yield Case("EncodeBase64", blobs, pad=pad)
        yield Case("DecodeBase64", tf.io.encode_base64(blobs, pad).numpy())
    for bad in ("a", "ab+/", "ab\ncd", "ab=", "a==="):
        yield Case("DecodeBase64", texts(bad), fails=True)
    for dtype in ("uint8", "int16", "float16", "int32", "float32", "int64", "float64", "complex64", "bool"):
        rows = d(3, 2, dtype=dtype)
        yield Case("DecodeRaw", texts(*(row.tobytes() for row in rows)), out_type=dtype)
        yield Case("DecodeRaw", texts(*(row.byteswap().tobytes() for row in rows)), out_type=dtype, little_endian=False)
    yield Case("DecodeRaw", texts("", ""), out_type=tf.int32)
    yield Case("DecodeRaw", texts("ab", "abcd"), out_type=tf.uint8, fails=True)
    yield Case("DecodeRaw", texts("abc"), out_type=tf.int16, fails=True)
    yield Case("DecodePaddedRaw", blobs, 3, out_type=tf.uint8)
    yield Case("DecodePaddedRaw", blobs, 4, out_type=tf.int16)
    yield Case("DecodePaddedRaw", blobs, 4, out_type=tf.int16, little_endian=False)
    yield Case("DecodePaddedRaw", blobs, 3, out_type=tf.int16, fails=True)
    yield Case("DecodeCompressed", blobs)
    yield Case("DecodeCompressed", texts(zlib.compress(b"abc" * 50), zlib.compress(b"")), compression_type="ZLIB")
    yield Case("DecodeCompressed", texts(gzip.compress(b"abc", mtime=0) * 2, b""), compression_type="GZIP")
    yield Case("DecodeCompressed", texts("plain text"), compression_type="GZIP", fails=True)

    defaults = ([0.5], Const(array([-1], "int64")), ["none"], Const(array(2, "float64")))
    yield Case("DecodeCSV", texts('1.5, 2,"a,""b""",3', ",,,", "\n1,2,NA,NA", '"1","2","",""'), defaults, na_value="NA")
    yield Case(
        "DecodeCSV",
        texts('a;"b";c;d').reshape(1, 1),
        ([""], [""]),
        field_delim=";",
        use_quote_delim=False,
        select_cols=[1, 3],
    )
    yield Case("DecodeCSV", array('1,2,x"', "string"), ([], []), select_cols=[0, 1])
    for bad in ("1", "1,2,3", ",1", '1,"2', '1,2"', '"1"x,2', "1,x", "", "1,2\n"):
        yield Case("DecodeCSV", texts(bad), ([], [0]), fails=True)

    for dtype in (
        "float32",
        "float64",
        "float16",
        "bfloat16",
        "int8",
        "int64",
        "uint32",
        "complex64",
        "bool",
        "string",
    ):
        given = d(2, 3, dtype=dtype)
        yield Case("SerializeTensor", given)
        yield Case("ParseTensor", array(tf.io.serialize_tensor(given).numpy(), "string"), out_type=dtype)
        listed = tf.make_tensor_proto(given[0, 0], dtype, [3])
        yield Case("ParseTensor", array(listed.SerializeToString(), "string"), out_type=dtype)
    yield Case("SerializeTensor", d(0, 2))
    yield Case("SerializeTensor", d())
    yield Case("ParseTensor", array(tf.io.serialize_tensor(1).numpy(), "string"), out_type=tf.float32, fails=True)


def hashes(d: Draw) -> Cases:
    blobs = texts(*(d.rng.bytes(n) for n in (0, 1, 3, 4, 7, 8, 9, 16, 17, 32, 33, 64, 65, 130)))
    yield Case("StringToHashBucket", blobs, num_buckets=10**12 + 39)
    yield Case("StringToHashBucketFast", blobs.reshape(2, 7), num_buckets=2**63 - 1)
    yield Case("StringToHashBucketStrong", blobs, num_buckets=10**9, key=[2**60 + 5, -7])
    for given in (
        d(3, dtype="string"),
        d(3, 1, dtype="string"),
        d(2, 3, dtype="string"),
        d(2, 3, 2),
        d(3, dtype="int64"),
        d(0, 2),
    ):
        yield Case("Fingerprint", given, "farmhash64")
    yield Case("Fingerprint", d(2), "md5", fails=True)


def cases() -> Cases:
    d = Draw()
    for group in (basics, splits, regular_expressions, unicode, numbers, encodings, hashes):
        yield from group(d)
