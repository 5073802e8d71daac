//! Running on the caller's memory, with no copies.

use std::iter::zip;

use itertools::Itertools;
use loopwright_core::ir::{self, Name, Range, Type};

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
#[derive(Debug)]
pub struct Call {
    kernel: Kernel,
    /// The inputs, then the outputs.
    slots: Vec<Slot>,
}

#[derive(Debug)]
struct Slot {
    name: Name,
    element: Type,
    shape: Vec<Range>,
    /// Of a constant input that is bound.
    data: Option<ir::Buffer>,
}

impl Kernel {
    /// For arrays of the sizes that `bindings` give or imply. The call takes a copy of the constant inputs that have
    /// data there. If all do, the Funcs that depend on them alone are computed in its first run, and kept.
    pub fn at(&self, bindings: &Bindings) -> Result<Call> {
        bindings.check_pipeline(&self.pipeline)?;
        let sizes = bindings.sizes().map_err(Error)?;
        let slot = |name, element, data: Option<&ir::Buffer>| Slot {
            name,
            element,
            shape: sizes.buffers[&name].clone(),
            data: data.cloned(),
        };
        let inputs = || self.pipeline.inputs.iter().zip(bindings.constants());
        let outputs =
            names::output_slots(&self.pipeline).map(|output| slot(output.func, output.element, None));
        let slots =
            inputs().map(|(input, data)| slot(input.name, input.element, data)).chain(outputs).collect();
        let mut kernel = self.clone();
        if inputs().all(|(input, data)| data.is_some() || !input.is_constant) {
            kernel.inner = self.inner.with_constants_bound().into();
        }
        Ok(Call { kernel, slots })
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
        let outputs = &self.slots[self.kernel.pipeline.inputs.len()..];
        outputs.iter().map(|slot| slot.shape.iter().map(|range| range.extent as usize).collect()).collect()
    }

    /// Fills `outputs`. Each list is in the order of the pipeline's [`Signature`](crate::Signature), less the
    /// constant inputs that are bound.
    pub fn run(&self, inputs: &[View], params: &[Number], outputs: &mut [View]) -> Result<()> {
        let pipeline = &self.kernel.pipeline;
        let (read, written) = self.slots.split_at(pipeline.inputs.len());
        let wanted =
            [read.iter().filter(|slot| slot.data.is_none()).count(), pipeline.params.len(), written.len()];
        let given = [inputs.len(), params.len(), outputs.len()];
        require!(given == wanted, "the inputs, parameters and outputs number {wanted:?}, and not {given:?}");
        require!(outputs.iter().all(|output| output.is_writable), "an output is read-only");
        for ((first, one), (second, other)) in zip(written, &*outputs).tuple_windows() {
            let name = first.name;
            require!(
                name != second.name || one.strides == other.strides,
                "the tuple `{name}` must have one layout"
            );
        }
        let (mut words, mut views) = (Vec::with_capacity(64), inputs.iter().chain(&*outputs));
        for slot in &self.slots {
            if let Some(data) = &slot.data {
                slot.describe(data.bytes().as_ptr() as usize, data.strides(), &mut words);
            } else if let Some(view) = views.next() {
                slot.check(view)?;
                slot.describe(view.address, view.strides.iter().copied(), &mut words);
            }
        }
        for (param, value) in pipeline.params.iter().zip(params) {
            words.push(stored(param, value.0)?.to_bits(param.ty));
        }
        // SAFETY: the views are live, of the declared types, in layouts that the code takes, and borrowed apart.
        unsafe { self.kernel.inner.enter(&words) }.map_err(Error::new)
    }
}

impl Slot {
    fn check(&self, view: &View) -> Result<()> {
        view.check(&self.name, self.element)?;
        let extents = || self.shape.iter().map(|range| range.extent);
        require!(
            extents().eq(view.extents.iter().copied()),
            "`{}` should be {}, but is {}",
            self.name,
            extents().format("x"),
            view.extents.iter().format("x")
        );
        Ok(())
    }

    fn describe(&self, address: usize, strides: impl Iterator<Item = i32>, words: &mut Vec<u64>) {
        words.push(address as u64);
        for (range, stride) in zip(&self.shape, strides) {
            words.extend([range.min, range.extent, stride].map(|field| field as u64));
        }
    }
}
