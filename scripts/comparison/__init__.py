"""Times pipelines in Loopwright and in Halide, under the schedules of both. Run `scripts/compare`."""
