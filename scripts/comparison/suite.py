"""Where the suite's pipelines and their manual schedules are, and how long each is timed."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PIPELINES = ROOT / "datasets/pipelines"
MANUAL = ROOT / "datasets/schedules"
# The other pipelines there are recursive filters, which have a comparison of their own.
SUITE = [PIPELINES / f"{manual.stem}.lw" for manual in sorted(MANUAL.glob("*.schedule"))]


# These have manual schedules for Halide alone.
LARGER = sorted(PIPELINES.glob("larger/*.lw"))

EVERYDAY = sorted(PIPELINES.glob("everyday/*.lw"))
# A pool of local_laplacian would take as long to compile as ten others.
POOLED = [source for source in EVERYDAY + SUITE if source.stem != "local_laplacian"]

# The moves that Adams2019 does not have.
BEYOND_ADAMS = [
    "vector_width",
    "vectorize_reduction",
    "reorder_reduction",
    "specialize",
    "tile_filter",
    "rfactor",
    "cache_write",
    "pack",
]
# The commands that find our schedules.
SEARCHES = {
    "ours": ["schedule"],
    "tuned": ["autotune", "--budget", "30s"],
    "for_halide": ["schedule", "--profile=halide"],
    "unlearned": ["schedule", "--untrained"],
    "narrow": ["schedule", f"--without={','.join(BEYOND_ADAMS)}", "--limit=copies=12"],
}

# As long as `loopwright bench` repeats a run for.
TIMING_SECONDS = 0.5


def manual_in_halide(name: str) -> Path:
    """Where the one for our compiler does not suit Halide, there is another."""
    own = MANUAL / "halide" / f"{name}.schedule"
    return own if own.is_file() else manual_schedule(name)


def manual_schedule(name: str) -> Path:
    """Those with register tiles come in two sizes, since AVX2 has a quarter of AVX-512's room."""
    import halide as hl

    smaller = MANUAL / "avx2" / f"{name}.schedule"
    has_avx512 = hl.get_host_target().has_feature(hl.TargetFeature.AVX512_Skylake)
    return smaller if smaller.is_file() and not has_avx512 else MANUAL / smaller.name
