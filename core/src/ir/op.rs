//! The operations that expressions are made of.

use super::Name;

/// What an expression node does with its operands. Unless a variant says otherwise, the operands
/// and the result have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A scalar constant, as [`Scalar::to_bits`](super::Scalar::to_bits) stores it.
    Const(u64),
    /// A pure variable, a reduction variable, a loop counter or a `let`.
    Var(Name),
    /// A scalar parameter of the pipeline.
    Param(Name),
    /// An `i32` that describes one dimension of an input or an output.
    Field(Name, Field, u8),
    /// Converts to the node's type. Integers extend by their own signedness or lose their high
    /// bits (so a cast to bool keeps the lowest); floats become integers by truncation.
    Cast,
    /// Reads the same bits as the node's type.
    Reinterpret,
    Add,
    Sub,
    Mul,
    /// Euclidean on integers, where dividing by zero gives zero.
    Div,
    /// Never negative on integers, and zero modulo zero. On floats it is `a - b * floor(a / b)`, and
    /// rounding never takes it past zero or `b`.
    Mod,
    /// Of a NaN and a number, this and `Max` give the number.
    Min,
    Max,
    Eq,
    Ne,
    /// There is no `>` or `>=`: their operands are swapped instead.
    Lt,
    Le,
    And,
    Or,
    Not,
    /// Condition, value if true, value if false. Both values are evaluated. A scalar condition may
    /// choose between vectors.
    Select,
    /// An `i32`, then the least and the greatest value to clamp it to. The compiler puts this around
    /// coordinates that come from data. Unlike a `min` and a `max`, no rule can reason it away.
    Confine,
    Intrinsic(Intrinsic),
    /// One tuple element of a Func, an input or a table, at `i32` coordinates.
    Call(Name, u8),
    /// An element of a flat buffer per lane of the `i32` index.
    Load(Name),
    /// Scalar base and stride: `base + lane * stride`.
    Ramp,
    /// A scalar in every lane.
    Broadcast,
    /// Lanes `start`, `start + stride`, ... of the operand, as many as the node has.
    Slice {
        start: u16,
        stride: i16,
    },
    /// The first lane of every operand, then the second of every operand, and so on.
    Interleave,
    /// The operands end to end.
    Concat,
    /// Combines each run of adjacent lanes into one lane of the result.
    Reduce(Reduction),
}

/// See [`Op::Field`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Min,
    Extent,
    Stride,
}

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Field::Min => "min",
            Field::Extent => "extent",
            Field::Stride => "stride",
        }
    }
}

/// The operator of a horizontal reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Add,
    Mul,
    Min,
    Max,
    And,
    Or,
    SaturatingAdd,
}

impl Reduction {
    pub const ALL: [Reduction; 7] = [
        Reduction::Add,
        Reduction::Mul,
        Reduction::Min,
        Reduction::Max,
        Reduction::And,
        Reduction::Or,
        Reduction::SaturatingAdd,
    ];

    /// The operation that combines two lanes.
    pub fn op(self) -> Op {
        match self {
            Reduction::Add => Op::Add,
            Reduction::Mul => Op::Mul,
            Reduction::Min => Op::Min,
            Reduction::Max => Op::Max,
            Reduction::And => Op::And,
            Reduction::Or => Op::Or,
            Reduction::SaturatingAdd => Op::Intrinsic(Intrinsic::SaturatingAdd),
        }
    }
}

macro_rules! intrinsics {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Operations that are written as functions. Each has the name, the operand types and the
        /// meaning that it has in Halide.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Intrinsic {
            $($(#[$doc])* $variant,)*
        }

        impl Intrinsic {
            pub const ALL: &[Intrinsic] = &[$(Intrinsic::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Intrinsic::$variant => $name,)*
                }
            }
        }
    };
}

intrinsics! {
    BitAnd = "bitwise_and",
    BitOr = "bitwise_or",
    BitXor = "bitwise_xor",
    BitNot = "bitwise_not",
    /// The amount has the value's width. It may be signed, and then negative to shift the other way.
    ShiftLeft = "shift_left",
    ShiftRight = "shift_right",
    Popcount = "popcount",
    CountLeadingZeros = "count_leading_zeros",
    CountTrailingZeros = "count_trailing_zeros",

    /// Unsigned for an integer, so that it is exact. So is `Absd`.
    Abs = "abs",
    Absd = "absd",
    Lerp = "lerp",
    /// An integer index, then the values. Any index out of range picks the last.
    Mux = "mux",
    DivRoundToZero = "div_round_to_zero",
    ModRoundToZero = "mod_round_to_zero",

    WideningAdd = "widening_add",
    WideningSub = "widening_sub",
    WideningMul = "widening_mul",
    WideningShiftLeft = "widening_shift_left",
    WideningShiftRight = "widening_shift_right",
    WidenRightAdd = "widen_right_add",
    WidenRightSub = "widen_right_sub",
    WidenRightMul = "widen_right_mul",
    SaturatingAdd = "saturating_add",
    SaturatingSub = "saturating_sub",
    /// To the node's type.
    SaturatingCast = "saturating_cast",
    HalvingAdd = "halving_add",
    HalvingSub = "halving_sub",
    RoundingHalvingAdd = "rounding_halving_add",
    RoundingShiftLeft = "rounding_shift_left",
    RoundingShiftRight = "rounding_shift_right",
    MulShiftRight = "mul_shift_right",
    RoundingMulShiftRight = "rounding_mul_shift_right",

    Sqrt = "sqrt",
    Exp = "exp",
    Log = "log",
    Pow = "pow",
    Sin = "sin",
    Cos = "cos",
    Tan = "tan",
    Asin = "asin",
    Acos = "acos",
    Atan = "atan",
    Atan2 = "atan2",
    Sinh = "sinh",
    Cosh = "cosh",
    Tanh = "tanh",
    Asinh = "asinh",
    Acosh = "acosh",
    Atanh = "atanh",
    Floor = "floor",
    Ceil = "ceil",
    /// Ties go to the even neighbour.
    Round = "round",
    Trunc = "trunc",
    IsNan = "is_nan",
    IsInf = "is_inf",
    IsFinite = "is_finite",
    FastInverse = "fast_inverse",
    FastInverseSqrt = "fast_inverse_sqrt",

    /// The strict operations round exactly as written.
    StrictAdd = "strict_add",
    StrictSub = "strict_sub",
    StrictMul = "strict_mul",
    StrictDiv = "strict_div",
    StrictMin = "strict_min",
    StrictMax = "strict_max",
    StrictEq = "strict_eq",
    StrictLt = "strict_lt",
    StrictLe = "strict_le",

    /// Its operand, marked as the usual outcome of the `min`, `max`, `select` or `if` around it.
    Likely = "likely",
    /// A value, then bounds that hold wherever the compiler has placed this node.
    PromiseClamped = "promise_clamped",
    /// A value, then bounds that the user vouches for.
    UnsafePromiseClamped = "unsafe_promise_clamped",
    /// No value: storing it leaves the element alone.
    Undef = "undef",
}

impl Intrinsic {
    pub fn named(name: &str) -> Option<Intrinsic> {
        Intrinsic::ALL.iter().copied().find(|intrinsic| intrinsic.name() == name)
    }

    /// Whether this only tells the compiler something about its first operand, which is its value.
    pub fn is_hint(self) -> bool {
        matches!(self, Intrinsic::Likely | Intrinsic::PromiseClamped | Intrinsic::UnsafePromiseClamped)
    }

    /// Whether the result may be a few units off in the last place, and so not quite monotonic.
    pub fn is_approximate(self) -> bool {
        (Intrinsic::Exp..=Intrinsic::Atanh).contains(&self)
            || matches!(self, Intrinsic::FastInverse | Intrinsic::FastInverseSqrt)
    }

    /// The ordinary operation of which this is the strict form.
    pub fn relaxed(self) -> Option<Op> {
        Some(match self {
            Intrinsic::StrictAdd => Op::Add,
            Intrinsic::StrictSub => Op::Sub,
            Intrinsic::StrictMul => Op::Mul,
            Intrinsic::StrictDiv => Op::Div,
            Intrinsic::StrictMin => Op::Min,
            Intrinsic::StrictMax => Op::Max,
            Intrinsic::StrictEq => Op::Eq,
            Intrinsic::StrictLt => Op::Lt,
            Intrinsic::StrictLe => Op::Le,
            _ => return None,
        })
    }
}

impl Op {
    /// The ordinary form of a strict operation. Any other is its own.
    pub fn relaxed(self) -> Op {
        if let Op::Intrinsic(intrinsic) = self { intrinsic.relaxed().unwrap_or(self) } else { self }
    }

    /// The strict form of an operation on floats, if it has one.
    pub fn strict(self) -> Op {
        Intrinsic::ALL.iter().find(|it| it.relaxed() == Some(self)).map_or(self, |&it| Op::Intrinsic(it))
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Op::Eq | Op::Ne | Op::Lt | Op::Le)
    }

    /// Whether each lane of the result depends on that lane of the operands alone.
    pub fn is_lanewise(self) -> bool {
        !matches!(
            self,
            Op::Ramp | Op::Broadcast | Op::Slice { .. } | Op::Interleave | Op::Concat | Op::Reduce(_)
        )
    }

    /// The symbol of an infix operator.
    pub fn symbol(self) -> Option<&'static str> {
        Some(match self {
            Op::Add => "+",
            Op::Sub => "-",
            Op::Mul => "*",
            Op::Div => "/",
            Op::Mod => "%",
            Op::Eq => "==",
            Op::Ne => "!=",
            Op::Lt => "<",
            Op::Le => "<=",
            Op::And => "&&",
            Op::Or => "||",
            _ => return None,
        })
    }
}
