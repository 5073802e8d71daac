//! Running on the caller's memory, with no copies.

use itertools::{Itertools, izip};
use loopwright_core::ir::{Name, Range, Type};

use super::bindings::stored;
use super::error::require;
use crate::names::{self, Role};
use crate::{Bindings, Error, Kernel, Number, Result, View};

/// A kernel with its sizes worked out, for many runs on arrays of those sizes.
///
/// ```
/// use loopwright::{Bindings, Compiler, Pipeline, Schedule, Target, View};
///
/// let pipeline = Pipeline::parse("input a: i32[x] param k: i32 = 0 output b(x) like a = a(x) + k")?;
/// let kernel = Compiler::new(Target::host()).compile(&pipeline, &Schedule::parse("", &pipeline)?)?;
/// let call = kernel.at(Bindings::new(&pipeline).size("a", &[3])?)?;
///
/// let mut b = [0; 3];
/// call.run(&[View::new(&[3], &[1, 2, 3])?], &[10.into()], &mut [View::new_mut(&[3], &mut b)?])?;
/// assert_eq!(b, [11, 12, 13]);
/// # Ok::<(), loopwright::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Call {
    kernel: Kernel,
    /// The inputs, then the outputs.
    buffers: Vec<(Name, Type, Vec<Range>)>,
}

impl Kernel {
    /// For arrays of the sizes that `bindings` give or imply.
    pub fn at(&self, bindings: &Bindings) -> Result<Call> {
        bindings.check_pipeline(&self.pipeline)?;
        let sizes = bindings.sizes().map_err(Error)?;
        let inputs = self.pipeline.inputs.iter().map(|input| (input.name, input.element));
        let outputs = names::output_slots(&self.pipeline).map(|slot| (slot.func, slot.element));
        let buffers =
            inputs.chain(outputs).map(|(name, element)| (name, element, sizes.buffers[&name].clone()));
        Ok(Call { kernel: self.clone(), buffers: buffers.collect() })
    }
}

impl Bindings {
    /// As [`Bindings::input`], with a copy of `view`.
    pub fn copy(&mut self, name: &str, view: &View) -> Result<&mut Bindings> {
        let index = Role::Input.find(&self.pipeline, name).map_err(Error)?;
        self.input(name, view.to_buffer(name, self.pipeline.inputs[index].element)?)
    }
}

impl Call {
    /// Those of each output, innermost first.
    pub fn output_extents(&self) -> Vec<Vec<usize>> {
        let outputs = &self.buffers[self.kernel.pipeline.inputs.len()..];
        outputs.iter().map(|(.., shape)| shape.iter().map(|range| range.extent as usize).collect()).collect()
    }

    /// Fills `outputs`. Each list is in the order of the pipeline's [`Signature`](crate::Signature).
    pub fn run(&self, inputs: &[View], params: &[Number], outputs: &mut [View]) -> Result<()> {
        let pipeline = &self.kernel.pipeline;
        let wanted =
            [pipeline.inputs.len(), pipeline.params.len(), self.buffers.len() - pipeline.inputs.len()];
        let given = [inputs.len(), params.len(), outputs.len()];
        require!(given == wanted, "the inputs, parameters and outputs number {wanted:?}, and not {given:?}");
        require!(outputs.iter().all(|output| output.is_writable), "an output is read-only");
        let views = || self.buffers.iter().zip(inputs.iter().chain(&*outputs));
        for ((first, one), (second, other)) in views().tuple_windows() {
            require!(
                first.0 != second.0 || one.strides == other.strides,
                "the tuple `{}` must have one layout",
                first.0
            );
        }
        let mut words = Vec::with_capacity(64);
        for ((name, element, shape), view) in views() {
            view.check(name, *element)?;
            let extents = || shape.iter().map(|range| range.extent);
            require!(
                extents().eq(view.extents.iter().copied()),
                "`{name}` should be {}, but is {}",
                extents().format("x"),
                view.extents.iter().format("x")
            );
            words.push(view.address as u64);
            for (range, &stride) in izip!(shape, &view.strides) {
                words.extend([range.min, range.extent, stride].map(|field| field as u64));
            }
        }
        for (param, value) in pipeline.params.iter().zip(params) {
            words.push(stored(param, value.0)?.to_bits(param.ty));
        }
        // SAFETY: the views are live, of the declared types, in layouts that the code takes, and borrowed apart.
        unsafe { self.kernel.inner.enter(&words, None) }.map_err(Error::new)
    }
}
