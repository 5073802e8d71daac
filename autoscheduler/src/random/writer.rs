//! Collects the statements of a random pipeline.

use itertools::Itertools;
use loopwright_core::ir::Type;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::tensor::{Extent, Role, Tensor, VARS};

/// How far back a step looks for a second operand.
const MEMORY: usize = 16;

pub(super) struct Writer {
    pub rng: ChaCha8Rng,
    /// The operations that an average stage should take.
    pub work_per_stage: f64,
    lines: Vec<String>,
    /// Those that later steps may read.
    tensors: Vec<Tensor>,
    funcs: usize,
    inputs: usize,
}

impl Writer {
    pub fn new(seed: u64) -> Writer {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Writer { rng, work_per_stage: 0.0, lines: Vec::new(), tensors: Vec::new(), funcs: 0, inputs: 0 }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn log_uniform(&mut self, low: f64, high: f64) -> f64 {
        self.rng.random_range(low.ln()..high.ln()).exp()
    }

    /// A dimension of `tensor` that has the role.
    pub fn dim(&mut self, tensor: &Tensor, role: Role) -> Option<usize> {
        tensor.dims_of(role).choose(&mut self.rng).copied()
    }

    /// One of the last few tensors that `suits`.
    pub fn earlier(&mut self, suits: impl Fn(&Tensor) -> bool) -> Option<Tensor> {
        let recent = self.tensors.iter().rev().take(MEMORY).filter(|tensor| suits(tensor)).collect_vec();
        recent.choose(&mut self.rng).map(|&tensor| tensor.clone())
    }

    pub fn stages(&self) -> usize {
        self.funcs
    }

    pub fn line(&mut self, line: String) {
        self.lines.push(line);
    }

    pub fn size_param(&mut self, name: &str, estimate: i32) -> Extent {
        self.line(format!("param {name}: i32 = {estimate}"));
        Extent { text: name.into(), estimate, role: Role::Space }
    }

    /// The name of a new input, which will be as large as its readers need.
    pub fn input(&mut self, ty: Type, dims: usize) -> String {
        self.declare_input(ty, dims, "")
    }

    fn declare_input(&mut self, ty: Type, dims: usize, estimate: &str) -> String {
        self.inputs += 1;
        let name = format!("in{}", self.inputs);
        self.line(format!("input {name}: {ty}[{}]{estimate}", VARS[..dims].join(", ")));
        name
    }

    /// A new input, which has a boundary condition more often than not.
    pub fn image(&mut self, ty: Type, dims: Vec<Extent>) -> Tensor {
        let name = if self.chance(0.4) {
            self.input(ty, dims.len())
        } else {
            let estimate = format!(" estimate [{}]", dims.iter().map(|dim| dim.estimate).join(", "));
            let (input, name) = (self.declare_input(ty, dims.len(), &estimate), self.func_name("edge"));
            let bounded = match self.rng.random_range(0..6) {
                0 => format!("mirror_interior({input})"),
                1 => format!("constant_exterior({input}, {ty}(0))"),
                _ => format!("repeat_edge({input})"),
            };
            self.line(format!("{name} = {bounded}"));
            name
        };
        self.remember(Tensor::new(name, ty, dims))
    }

    pub fn func_name(&mut self, stem: &str) -> String {
        self.funcs += 1;
        format!("{stem}{}", self.funcs)
    }

    /// Defines a Func with the type and shape of `like`, for this step's own use.
    pub fn helper(&mut self, stem: &str, like: &Tensor, value: &str) -> Tensor {
        let tensor = Tensor { name: self.func_name(stem), ..like.clone() };
        self.line(format!("{} = {value}", tensor.here()));
        tensor
    }

    /// Likewise, for any later step to use.
    pub fn define(&mut self, stem: &str, like: &Tensor, value: &str) -> Tensor {
        let tensor = self.helper(stem, like, value);
        self.remember(tensor)
    }

    fn remember(&mut self, tensor: Tensor) -> Tensor {
        self.tensors.push(tensor.clone());
        tensor
    }

    /// Only here may a float become an integer, since nothing is left to magnify the rounding.
    pub fn output(&mut self, tensor: &Tensor) {
        let came_in_bytes = self.tensors.first().is_some_and(|first| first.ty == Type::U8);
        let value = match tensor.ty.is_float() && self.chance(if came_in_bytes { 0.7 } else { 0.2 }) {
            true => format!("u8(clamp({}, 0.0, 1.0) * 255.0)", tensor.here()),
            false => tensor.here(),
        };
        let output = Tensor { name: self.func_name("out"), ..tensor.clone() };
        let extents = tensor.dims.iter().map(|dim| &dim.text).join(", ");
        // Real pipelines seldom end in a copy, so the last definition usually becomes the output.
        let is_last =
            self.lines.last().is_some_and(|line| line.starts_with(&format!("{} = ", tensor.here())));
        if value == tensor.here() && is_last && self.funcs > 2 {
            self.line(format!("output {} like [{extents}]", tensor.name));
        } else {
            self.line(format!("output {} like [{extents}] = {value}", output.here()));
        }
    }

    pub fn finish(self) -> String {
        self.lines.join("\n") + "\n"
    }
}
