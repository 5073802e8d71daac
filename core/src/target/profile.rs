//! What a back end does well and badly. The space and the facts read this, and nothing else knows who will compile.

/// The habits of one compiler.
#[derive(Debug, PartialEq)]
pub struct Profile {
    pub name: &'static str,
    /// Which windows slide, if not all. The others are recomputed.
    pub windows: Option<WindowLimits>,
    /// Whether an access under a vector guard goes lane by lane unless it is dense.
    pub scalarizes_guards: bool,
    /// Whether it tests at run time that rows of sums do not overlap, so as to keep them in registers.
    pub tests_for_overlap: bool,
    /// Whether it turns scattered stores that lie side by side into dense ones, by transposing in registers.
    pub transposes_stores: bool,
    /// Whether a gather whose lanes lie close together is a permute of dense vectors.
    pub permutes_windows: bool,
    /// Whether it follows `specialize_layout`, and `stream_stores`.
    pub specializes_layouts: bool,
    pub streams_stores: bool,
    /// Whether the search may use `compute_with`.
    pub shares_loops: bool,
    /// Whether it does the work on constant inputs once.
    pub keeps_constants: bool,
    /// Whether it pads long rows of scratch memory to an odd number of cache lines.
    pub pads_rows: bool,
    /// The largest allocation that goes on the stack unasked.
    pub stack_bytes: usize,
    /// Once this much is freed, it goes back to the system and is faulted in again. None where a pool keeps it.
    pub mapped_bytes: Option<usize>,
    pub compile_time: CompileTime,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowLimits {
    /// How many slide along a loop that has a guard.
    pub under_guard: usize,
    /// And along any other, before the time to lower them gets out of hand.
    pub in_loop: usize,
    /// One that takes fewer new rows per iteration is not folded, and nor are those that feed it.
    pub least_rows: f64,
}

/// The shares of a stage's time that an intricate schedule must gain, since it takes longer to compile and to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompileTime {
    /// For each split, and each directive like it.
    pub per_directive: f64,
    /// For each doubling of the unrolled copies.
    pub per_doubling: f64,
    /// For each instruction of the block, and for all of them at most.
    pub per_instruction: f64,
    pub for_instructions: f64,
    pub per_specialization: f64,
    /// For each access in the code that is written out for one lane. This is a share of the mean time of all stages,
    /// since one that hardly runs takes as long to compile.
    pub per_lane: f64,
}

impl Profile {
    pub const LOOPWRIGHT: &Profile = &Profile {
        name: "loopwright",
        windows: None,
        scalarizes_guards: false,
        tests_for_overlap: true,
        transposes_stores: true,
        permutes_windows: true,
        specializes_layouts: true,
        streams_stores: true,
        shares_loops: true,
        keeps_constants: true,
        pads_rows: true,
        stack_bytes: 64 << 10,
        mapped_bytes: None,
        compile_time: CompileTime {
            per_directive: 0.005,
            per_doubling: 0.02,
            per_instruction: 0.000_25,
            for_instructions: 0.25,
            per_specialization: 0.05,
            per_lane: 0.0,
        },
    };

    /// Halide 21, with the `malloc` of glibc.
    pub const HALIDE: &Profile = &Profile {
        name: "halide",
        windows: Some(WindowLimits { under_guard: 2, in_loop: 12, least_rows: 0.4 }),
        scalarizes_guards: true,
        tests_for_overlap: false,
        transposes_stores: false,
        permutes_windows: false,
        specializes_layouts: false,
        streams_stores: false,
        shares_loops: false,
        keeps_constants: false,
        pads_rows: false,
        stack_bytes: 16 << 10,
        mapped_bytes: Some(128 << 10),
        compile_time: CompileTime { per_lane: 0.000_8, ..Profile::LOOPWRIGHT.compile_time },
    };

    pub const ALL: [&Profile; 2] = [Profile::LOOPWRIGHT, Profile::HALIDE];
}
