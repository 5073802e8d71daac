"""WAV files as recorders, editors and pipes leave them."""

import struct
from pathlib import Path

import numpy as np
import pytest
from running import assert_same, attempt, convert, refusal, seen
from scipy.io import wavfile

TONE = np.sin(np.arange(500) / 9) * 0.8
SHORTS = (TONE * 2**15).astype("<i2").tobytes()
WORDS = ((TONE * 2**23).astype("<i4") << 8).tobytes()
PCM_GUID = bytes.fromhex("0100000000001000800000aa00389b71")


def wav(samples=SHORTS, bits=16, *, code=1, word=None, valid=None, before=b"", after=b"", length=None):
    word = word or bits // 8
    head = struct.pack("<HHIIHH", 0xFFFE if valid else code, 1, 8000, 8000 * word, word, bits)
    head += struct.pack("<HHI", 22, valid, 4) + PCM_GUID if valid else b""
    body = b"WAVEfmt " + struct.pack("<I", len(head)) + head + before + b"data"
    length = len(samples) if length is None else length
    total = min(len(body) + 4 + length + len(after), 0xFFFFFFFF)
    Path("a.wav").write_bytes(
        b"RIFF" + struct.pack("<I", total) + body + struct.pack("<I", length) + samples + after
    )
    return "a.wav"


@pytest.mark.parametrize(
    "form",
    [
        {"samples": WORDS, "bits": 32, "valid": 24},
        {"samples": TONE.tobytes(), "bits": 64, "code": 3},
        {"before": b"note\x03\0\0\0abc\0"},
        {"after": b"LIST\x04\0\0\0INFO"},
        # What ffmpeg, sox and arecord leave when they write to a pipe.
        {"length": 0xFFFFFFFF},
        {"length": 0x7FFFF000},
        {"length": 0x80000000},
    ],
    ids=lambda form: "-".join(form),
)
def test_a_tone_is_read(form):
    assert_same(seen("f64[x]", wav(**form)), TONE, 0 if "code" in form else 1e-4)


def test_what_cannot_be_known_is_refused():
    assert "never filled in" in refusal("f32[x]", wav(length=0))
    assert "cut short" in refusal("f32[x]", wav(length=2000))
    assert "compressed" in refusal("f32[x]", wav(code=0x55))
    assert "where in 32-bit words" in refusal("f32[x]", wav(WORDS, 24, word=4))
    assert seen("f32[x]", wav(b"")).shape == (0,)


@pytest.mark.parametrize(("dims", "channels"), [("c, x", 2), ("t, c", 40), ("i = 2, j", 2)])
def test_channels_go_by_the_declaration_in_and_out(dims, channels):
    frames = np.random.default_rng(0).integers(-(2**15), 2**15, (50, channels), "i2")
    wavfile.write("a.wav", 44_100, frames)
    assert_same(seen(f"i16[{dims}]", "a.wav"), frames.T if dims.endswith("c") else frames)
    rate, written = wavfile.read(convert(f"i16[{dims}]", "a.wav", "b.wav"))
    assert rate == 44_100 and np.array_equal(written, frames)


def test_sounds_of_two_rates_are_not_mixed():
    wavfile.write("b.wav", 44_100, TONE)
    Path("p.lw").write_text("input a: f32[x]  input b: f32[x]  output out(x) like a = a(x) + b(x)")
    done = attempt("run", "p.lw", f"--input=a={wav()}", "--input=b=b.wav", "--output=out.npy")
    assert done.returncode == 1 and "`a` has 8000 Hz, and `b` 44100 Hz" in done.stderr
