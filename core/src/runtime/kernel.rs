//! A compiled pipeline, and the checks on its arguments.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use itertools::Itertools;

use super::abi::{Entry, Run, Watch};
use super::kept::Store;
use super::{Arguments, RunError, Trace, sampler, scratch};
use crate::ir::{Buffer, BufferArgument, Field, Name, Scalar, Type};

/// Stack for spilled registers and for the runtime, beyond what a kernel's allocations take.
const SPARE_STACK_BYTES: usize = 512 << 10;

/// What the caller of generated code must know about it.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Interface {
    pub inputs: Vec<BufferArgument>,
    pub params: Vec<(Name, Type)>,
    pub outputs: Vec<BufferArgument>,
    /// The text of each error, by the number that the code reports.
    pub messages: Vec<Arc<[String]>>,
    /// The Func at the root of each outermost loop nest.
    pub nests: Vec<Name>,
    /// See [`Module::stages`](crate::ir::Module::stages).
    pub stages: IndexMap<Name, (Name, usize)>,
    /// The sum of all stack allocations.
    pub stack_bytes: usize,
    /// Whether any result may be kept between runs.
    pub keeps: bool,
}

/// The meaning of one 64-bit word of a pipeline's arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Word {
    Address(Name),
    Field(Name, Field, u8),
    Param(Name),
}

impl Interface {
    /// For each input and then each output, its address and the min, extent and stride of each
    /// dimension; then the parameters.
    pub fn words(&self) -> Vec<Word> {
        let mut words = Vec::new();
        for argument in self.inputs.iter().chain(&self.outputs) {
            words.push(Word::Address(argument.buffer));
            for dim in 0..argument.dimensions as u8 {
                let fields = [Field::Min, Field::Extent, Field::Stride];
                words.extend(fields.map(|field| Word::Field(argument.name, field, dim)));
            }
        }
        words.extend(self.params.iter().map(|&(name, _)| Word::Param(name)));
        words
    }

    /// The values of [`Interface::words`].
    fn pack(&self, arguments: &Arguments, outputs: &mut [Buffer]) -> Result<Vec<u64>, RunError> {
        check_buffers("input", &self.inputs, &arguments.inputs)?;
        check_buffers("output", &self.outputs, outputs)?;
        check_count("parameter", self.params.iter().map(|&(name, _)| name), arguments.params.len())?;
        let mut words = Vec::with_capacity(64);
        let mut describe = |address: *const u8, buffer: &Buffer| {
            words.push(address as u64);
            for (range, stride) in buffer.shape().iter().zip(buffer.strides()) {
                words.extend([range.min, range.extent, stride].map(|field| field as u64));
            }
        };
        arguments.inputs.iter().for_each(|input| describe(input.bytes().as_ptr(), input));
        outputs.iter_mut().for_each(|output| describe(output.bytes_mut().as_mut_ptr(), output));
        for (&(name, ty), &value) in self.params.iter().zip(&arguments.params) {
            if ty.is_integer() && !matches!(value, Scalar::Int(value) if ty.holds(value)) {
                let (min, max) = (ty.min_value(), ty.max_value());
                return Err(RunError(format!(
                    "the parameter `{name}` has type {ty}, so it takes an integer from {min} to {max}, not {value}"
                )));
            }
            words.push(value.to_bits(ty));
        }
        Ok(words)
    }
}

fn check_count(role: &str, names: impl ExactSizeIterator<Item = Name>, given: usize) -> Result<(), RunError> {
    let wanted = names.len();
    if wanted == given {
        return Ok(());
    }
    let names = if wanted == 0 { String::new() } else { format!(" (`{}`)", names.format("`, `")) };
    let plural = if wanted == 1 { "" } else { "s" };
    Err(RunError(format!("the pipeline has {wanted} {role}{plural}{names}, but was given {given}")))
}

fn check_buffers(role: &str, declared: &[BufferArgument], given: &[Buffer]) -> Result<(), RunError> {
    check_count(role, declared.iter().map(|argument| argument.buffer), given.len())?;
    for (position, (argument, buffer)) in declared.iter().zip(given).enumerate() {
        let BufferArgument { name, element, dimensions, .. } = *argument;
        let fault = if buffer.element() != element {
            format!("has {element} elements, but was given {}", buffer.element())
        } else if buffer.shape().len() != dimensions {
            format!(
                "is {dimensions}-dimensional, but was given a {}-dimensional buffer",
                buffer.shape().len()
            )
        } else if (0..position).any(|i| declared[i].name == name && given[i].shape() != buffer.shape()) {
            "is a tuple, so all of its buffers must have one shape".into()
        } else {
            continue;
        };
        return Err(RunError(format!("the {role} `{name}` {fault}")));
    }
    Ok(())
}

/// Machine code for one pipeline under one schedule. Several threads may run it at once.
pub struct Kernel {
    interface: Arc<Interface>,
    entry: Entry,
    /// Owns the memory that `entry` points into.
    code: Arc<dyn Any + Send + Sync>,
    /// With the positions of the words that decide what it holds.
    store: Option<(Store, Vec<usize>)>,
    threads: usize,
    pub(crate) timings: Vec<(&'static str, Duration)>,
}

impl Kernel {
    /// # Safety
    /// `entry` must be code that was generated with `interface`, and live as long as `code` does.
    pub(crate) unsafe fn new(
        interface: Interface,
        entry: Entry,
        code: Box<dyn Any + Send + Sync>,
        threads: usize,
    ) -> Kernel {
        Kernel {
            interface: interface.into(),
            entry,
            code: code.into(),
            store: None,
            threads,
            timings: Vec::new(),
        }
    }

    /// The same code, for a caller whose constant inputs always have the same content. What depends on them alone
    /// is computed in the first run, and again only if sizes or parameters change.
    pub fn with_constants_bound(&self) -> Kernel {
        let key =
            || self.interface.words().iter().positions(|word| !matches!(word, Word::Address(_))).collect();
        let store = self.interface.keeps.then(|| (Store::default(), key()));
        Kernel {
            interface: self.interface.clone(),
            code: self.code.clone(),
            store,
            timings: Vec::new(),
            ..*self
        }
    }

    /// Fills `outputs`: one buffer per tuple element of each output, in order.
    pub fn run(&self, arguments: &Arguments, outputs: &mut [Buffer]) -> Result<(), RunError> {
        self.call(arguments, outputs, Watch::Nothing)
    }

    /// As [`Kernel::run`], and gives the time of each outermost loop nest, by the Func at its root.
    pub fn run_in_laps(
        &self,
        arguments: &Arguments,
        outputs: &mut [Buffer],
    ) -> Result<Vec<(Name, Duration)>, RunError> {
        let (laps, mut start) = (Mutex::new(Vec::with_capacity(self.interface.nests.len())), Instant::now());
        self.call(arguments, outputs, Watch::Laps(&laps))?;
        let lap = |(nest, end): (u32, Instant)| {
            (self.interface.nests[nest as usize], end - std::mem::replace(&mut start, end))
        };
        Ok(laps.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().map(lap).collect())
    }

    /// As [`Kernel::run`], on this thread alone, and gives the time of each task.
    pub fn trace(&self, arguments: &Arguments, outputs: &mut [Buffer]) -> Result<Trace, RunError> {
        let (loops, start) = (Mutex::default(), Instant::now());
        self.call(arguments, outputs, Watch::Tasks(&loops))?;
        let (total, loops) = (start.elapsed(), loops.into_inner().unwrap_or_else(PoisonError::into_inner));
        Ok(Trace { serial: total.saturating_sub(loops.iter().flatten().sum()), loops })
    }

    /// Runs for about `duration`, and counts how often a thread is seen in each stage of each Func. The code
    /// must have been lowered with its stages marked.
    pub fn sample(
        &self,
        arguments: &Arguments,
        outputs: &mut [Buffer],
        duration: Duration,
    ) -> Result<IndexMap<(Name, usize), u64>, RunError> {
        let (start, mut total) = (Instant::now(), IndexMap::new());
        let (counts, outcome) = sampler::sample(self.interface.stages.len(), || {
            while start.elapsed() < duration {
                self.run(arguments, outputs)?;
            }
            Ok(())
        });
        // A stage has code in each specialization of those around it.
        self.interface
            .stages
            .values()
            .zip(counts)
            .for_each(|(&stage, count)| *total.entry(stage).or_default() += count);
        outcome.map(|()| total)
    }

    fn call(&self, arguments: &Arguments, outputs: &mut [Buffer], watch: Watch) -> Result<(), RunError> {
        let words = self.interface.pack(arguments, outputs)?;
        // SAFETY: the words describe live buffers of the declared types.
        unsafe { self.enter_watched(&words, watch) }
    }

    /// Runs on memory that the caller has laid out.
    ///
    /// # Safety
    /// `words` must be, for each input and then each output, its address and the min, extent and stride of
    /// each dimension; and then the parameters. The buffers must be as [`Module`](crate::ir::Module) says.
    pub unsafe fn enter(&self, words: &[u64]) -> Result<(), RunError> {
        // SAFETY: the caller vouches for the words.
        unsafe { self.enter_watched(words, Watch::Nothing) }
    }

    /// # Safety
    /// As for [`Kernel::enter`].
    unsafe fn enter_watched(&self, words: &[u64], watch: Watch) -> Result<(), RunError> {
        let (messages, stack_bytes) =
            (&self.interface.messages, self.interface.stack_bytes + SPARE_STACK_BYTES);
        let run = |keeping: Option<super::kept::Keeping>| {
            let run = Run { messages, threads: self.threads, error: OnceLock::new(), watch, keeping };
            stacker::maybe_grow(stack_bytes, 2 * stack_bytes, || {
                // SAFETY: the caller vouches for the words, and the code checks their sizes.
                scratch::scope(|| unsafe { (self.entry)(&run, words.as_ptr()) })
            });
            run.error.into_inner().map_or(Ok(()), |message| Err(RunError(message)))
        };
        match &self.store {
            Some((store, key)) => store.with(key.iter().map(|&at| words[at]).collect(), |it| run(Some(it))),
            None => run(None),
        }
    }

    /// How long each step of compiling this took, in order.
    pub fn timings(&self) -> &[(&'static str, Duration)] {
        &self.timings
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Interface { inputs, outputs, .. } = &*self.interface;
        f.debug_struct("Kernel").field("inputs", inputs).field("outputs", outputs).finish_non_exhaustive()
    }
}
