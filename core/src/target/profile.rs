//! What a back end does well and badly. The space and the facts read this, and nothing else knows who will compile.

/// The habits of one compiler.
#[derive(Debug, PartialEq)]
pub struct Profile {
    pub name: &'static str,
    /// How many windows slide along a loop that has a guard, if not all. The others are recomputed.
    pub guarded_windows: Option<usize>,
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
    /// Whether it pads long rows of scratch memory to an odd number of cache lines.
    pub pads_rows: bool,
    /// The largest allocation that goes on the stack unasked.
    pub stack_bytes: usize,
    /// From this size on, an allocation is mapped and faulted in each time. None where a pool keeps the memory.
    pub mapped_bytes: Option<usize>,
    pub compile_time: CompileTime,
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
}

impl Profile {
    pub const LOOPWRIGHT: &Profile = &Profile {
        name: "loopwright",
        guarded_windows: None,
        scalarizes_guards: false,
        tests_for_overlap: true,
        transposes_stores: true,
        permutes_windows: true,
        specializes_layouts: true,
        streams_stores: true,
        shares_loops: true,
        pads_rows: true,
        stack_bytes: 64 << 10,
        mapped_bytes: None,
        compile_time: CompileTime {
            per_directive: 0.005,
            per_doubling: 0.02,
            per_instruction: 0.000_25,
            for_instructions: 0.25,
            per_specialization: 0.05,
        },
    };

    /// Halide 21, with the `malloc` of glibc.
    pub const HALIDE: &Profile = &Profile {
        name: "halide",
        guarded_windows: Some(2),
        scalarizes_guards: true,
        tests_for_overlap: false,
        transposes_stores: false,
        permutes_windows: false,
        specializes_layouts: false,
        streams_stores: false,
        shares_loops: false,
        pads_rows: false,
        stack_bytes: 16 << 10,
        mapped_bytes: Some(128 << 10),
        ..*Profile::LOOPWRIGHT
    };

    pub const ALL: [&Profile; 2] = [Profile::LOOPWRIGHT, Profile::HALIDE];
}
