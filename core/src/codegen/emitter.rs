//! The state of emitting one LLVM function: the pipeline itself, or the task of a parallel loop.
//!
//! Every expression is emitted once and reused wherever its instruction dominates, until a store
//! makes it stale. Names that a function does not bind are loaded from its closure on first use.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use inkwell::attributes::AttributeLoc;
use inkwell::basic_block::BasicBlock;
use inkwell::module::Linkage;
use inkwell::types::BasicType;
use inkwell::values::{BasicValue, FunctionValue, MetadataValue, PointerValue};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::builder::{Address, Builder, Raw, Value, built, stored};
use super::gather::Family;
use super::wide::wide_var;
use super::{CodegenError, ENTRY};
use crate::analysis::Linear;
use crate::ir::{Buffer, Expr, Module, Name, Op, Type, with_stack};
use crate::options::Options;
use crate::policy::has_streaming;
use crate::runtime::{ALIGNMENT, Interface, Word, abi};
use crate::target::{Isa, Profile, Target};

/// Emits `module` as the function [`ENTRY`] and its tasks.
pub fn emit(b: &Builder, module: &Module, options: &Options) -> Result<Interface, CodegenError> {
    let Module { inputs, params, outputs, tables, body, registers, streamed, stages } = module;
    let interface = Interface {
        inputs: inputs.clone(),
        params: params.clone(),
        outputs: outputs.clone(),
        stages: stages.clone(),
        ..Interface::default()
    };
    let arguments = inputs.iter().chain(outputs).map(|argument| (argument.buffer, argument.element));
    let elements = arguments.chain(tables.iter().map(|(name, data)| (*name, data.element()))).collect();
    let constants = tables.iter().cloned().collect();
    let streamed =
        streamed.iter().copied().filter(|_| has_streaming(&options.target, Profile::LOOPWRIGHT)).collect();
    let tables = tables.iter().map(|(name, data)| (*name, table(b, *name, data.bytes()))).collect();
    let registers = registers.iter().copied().collect();
    let mut unit = Unit { interface, elements, tables, constants, registers, streamed, ..Unit::default() };
    let words = unit.interface.words();
    let mut emitter = Emitter::new(b, options, &mut unit, ENTRY, Some(words));
    emitter.body(body);
    emitter.finish();
    unit.fault.map_or(Ok(unit.interface), |fault| Err(CodegenError::Malformed(fault)))
}

fn table<'ctx>(b: &Builder<'_, 'ctx>, name: Name, bytes: &[u8]) -> PointerValue<'ctx> {
    // Gathers read whole words.
    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    let data = b.context.const_string(&bytes, false);
    let global = b.module.add_global(data.get_type(), None, &format!("table.{}", label(name)));
    global.set_initializer(&data);
    global.set_constant(true);
    global.set_linkage(Linkage::Private);
    global.set_alignment(ALIGNMENT as u32);
    global.as_pointer_value()
}

/// A user's name, fit for a symbol or a label.
pub fn label(name: Name) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}

/// What all functions of a module share.
#[derive(Default)]
pub struct Unit<'ctx> {
    pub interface: Interface,
    /// The type of each buffer's elements.
    pub elements: FxHashMap<Name, Type>,
    tables: FxHashMap<Name, PointerValue<'ctx>>,
    /// What the tables hold.
    pub constants: FxHashMap<Name, Arc<Buffer>>,
    /// The buffers whose latest allocation is kept between runs.
    pub kept: Vec<Name>,
    /// See [`Module::streamed`].
    pub streamed: FxHashSet<Name>,
    /// See [`Module::registers`].
    registers: FxHashSet<Name>,
    tags: FxHashMap<Name, MetadataValue<'ctx>>,
    /// Numbers the buffers.
    buffers: IndexSet<Name, FxBuildHasher>,
    /// The buffers that an expression loads from: one bit for each number, modulo 64.
    reads: FxHashMap<Expr, u64>,
    /// Indices as `i64` expressions.
    pub widened: FxHashMap<Expr, Expr>,
    /// The named indices that [may be vast](Emitter::may_be_vast).
    pub vast: FxHashSet<Name>,
    /// The first thing met that lowering should not have left.
    fault: Option<String>,
}

impl Unit<'_> {
    fn number(&mut self, buffer: Name) -> usize {
        self.buffers.insert_full(buffer).0
    }

    fn reads(&mut self, e: &Expr) -> u64 {
        if !e.reads_memory() {
            return 0;
        }
        if let Some(&known) = self.reads.get(e) {
            return known;
        }
        let own = if let Op::Load(buffer) = e.op() { 1 << (self.number(buffer) % 64) } else { 0 };
        let all = with_stack(|| e.args().iter().fold(own, |all, arg| all | self.reads(arg)));
        self.reads.insert(e.clone(), all);
        all
    }

    /// Registers the text of an error, and returns its number.
    pub fn message(&mut self, pieces: Arc<[String]>) -> i64 {
        self.interface.messages.push(pieces);
        self.interface.messages.len() as i64 - 1
    }

    pub fn reject(&mut self, what: String) {
        self.fault.get_or_insert(what);
    }
}

/// Something that has an LLVM value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Value(Expr),
    /// The address of a buffer's first element.
    Buffer(Name),
    /// The address of the element at an `i64` offset.
    Element(Name, Expr),
    /// The scalar that the first gather from a buffer added to this vector of indices.
    Anchor(Name, Expr),
}

#[derive(Clone, Copy)]
struct Known<'ctx> {
    raw: Raw<'ctx>,
    /// See [`Unit::reads`].
    reads: u64,
    /// The clock when it was computed.
    time: u32,
}

/// What is known of a variable, beyond its value.
pub struct Binding {
    /// The number of loops around it in this function.
    pub depth: usize,
    /// An expression that equals it throughout its scope.
    pub definition: Option<Expr>,
}

pub struct Emitter<'a, 'ctx> {
    pub b: &'a Builder<'a, 'ctx>,
    pub options: &'a Options,
    pub unit: &'a mut Unit<'ctx>,
    pub function: FunctionValue<'ctx>,
    /// Emits into the first block, which holds the stack slots and the loads from the closure.
    prologue: Builder<'a, 'ctx>,
    /// Returns false.
    pub failure: BasicBlock<'ctx>,

    /// The layout of the closure, if this is the pipeline itself.
    words: Option<Vec<Word>>,
    /// What was loaded from the closure, and from which offset.
    captured: IndexMap<Key, (Raw<'ctx>, usize), FxBuildHasher>,
    closure_bytes: usize,

    known: FxHashMap<Key, Known<'ctx>>,
    /// Each change to `known`, with what it replaced.
    trail: Vec<(Key, Option<Known<'ctx>>)>,
    /// Counts stores.
    clock: u32,
    /// The clock after the last store to each buffer, by its number modulo 64.
    written: [u32; 64],

    pub bindings: FxHashMap<Name, Binding>,
    pub loop_depth: usize,
    /// Whether the loops at this depth are so many that each becomes a function.
    pub is_crowded: bool,
    /// Scalars that might have been vast, but that a test around here has found small.
    pub small_terms: Vec<Expr>,
    /// Whether this is inside the code of some Func, as every task is.
    pub is_producing: bool,
    /// The number of the marked stage that this is in, counted from one, and where it is announced.
    pub stage: usize,
    beacon: Option<PointerValue<'ctx>>,
    /// Variables that hold the masks of the vector `If`s around here, outermost first.
    pub masks: Vec<Expr>,
    /// The least and greatest constant offsets that strided loads near here add to these terms.
    pub touched: FxHashMap<(Name, Linear), (i64, i64)>,
    /// The same for gathers.
    pub families: FxHashMap<Family, BTreeSet<i64>>,
    pub stack_bytes: usize,
    /// Stack slots for brief use, by their role and size.
    slots: FxHashMap<(usize, usize), PointerValue<'ctx>>,
}

impl<'a, 'ctx> Emitter<'a, 'ctx> {
    /// Starts a function: an `abi::Entry` if the layout of its `words` is given, or else a task.
    pub fn new(
        b: &'a Builder<'a, 'ctx>,
        options: &'a Options,
        unit: &'a mut Unit<'ctx>,
        name: &str,
        words: Option<Vec<Word>>,
    ) -> Self {
        let function = declare(b, &options.target, name, words.is_none());
        let [first, body, failure] =
            ["entry", "", "failure"].map(|name| b.context.append_basic_block(function, name));
        b.enter(failure);
        built(b.llvm.build_return(Some(&b.int(Type::U8, 0).raw)));
        b.enter(body);
        let prologue = Builder::new(b.context, b.module);
        prologue.enter(first);
        prologue.llvm.position_before(&built(prologue.llvm.build_unconditional_branch(body)));
        Emitter {
            b,
            options,
            unit,
            function,
            prologue,
            failure,
            is_producing: words.is_none(),
            stage: 0,
            beacon: None,
            words,
            captured: IndexMap::default(),
            closure_bytes: 0,
            known: FxHashMap::default(),
            trail: Vec::new(),
            clock: 0,
            written: [0; 64],
            bindings: FxHashMap::default(),
            loop_depth: 0,
            is_crowded: false,
            small_terms: Vec::new(),
            masks: Vec::new(),
            touched: FxHashMap::default(),
            families: FxHashMap::default(),
            stack_bytes: 0,
            slots: FxHashMap::default(),
        }
    }

    /// Ends the function. Returns what its closure must hold at which offset, and the closure's size.
    pub fn finish(self) -> (Vec<(Key, usize)>, usize) {
        self.fence();
        built(self.b.llvm.build_return(Some(&self.b.int(Type::U8, 1).raw)));
        self.unit.interface.stack_bytes += self.stack_bytes;
        (self.captured.into_iter().map(|(key, (_, offset))| (key, offset)).collect(), self.closure_bytes)
    }

    pub fn target(&self) -> &'a Target {
        &self.options.target
    }

    pub fn param(&self, position: u32) -> Raw<'ctx> {
        self.function.get_nth_param(position).expect("the function has this parameter")
    }

    /// Tells a sampler that this thread is now in `stage`, or with zero in none.
    pub fn announce(&mut self, stage: usize) {
        if self.unit.interface.stages.is_empty() {
            return;
        }
        let first = &self.prologue;
        let beacon = *self.beacon.get_or_insert_with(|| {
            first
                .call(first.external(abi::BEACON, Some(first.pointer_type()), &[], &[]), &[])
                .into_pointer_value()
        });
        let store = built(self.b.llvm.build_store(beacon, self.b.int(Type::U32, stage as i64).raw));
        store.set_volatile(true).expect("a store may be volatile");
    }

    /// Runs `body`, and forgets the values that it made.
    pub fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.trail.len();
        let result = with_stack(|| body(self));
        for (key, previous) in self.trail.drain(mark..).rev() {
            match previous {
                Some(previous) => self.known.insert(key, previous),
                None => self.known.remove(&key),
            };
        }
        result
    }

    pub fn recall(&self, key: &Key) -> Option<Raw<'ctx>> {
        let known = self.known.get(key)?;
        let is_stale = |bit: usize| known.reads >> bit & 1 != 0 && self.written[bit] > known.time;
        (known.reads == 0 || known.time == self.clock || !(0..64).any(is_stale)).then_some(known.raw)
    }

    pub fn remember(&mut self, key: Key, raw: Raw<'ctx>) {
        let reads = match &key {
            Key::Value(e) | Key::Element(_, e) | Key::Anchor(_, e) => self.unit.reads(e),
            Key::Buffer(_) => 0,
        };
        let previous = self.known.insert(key.clone(), Known { raw, reads, time: self.clock });
        self.trail.push((key, previous));
    }

    /// Makes stale whatever was loaded from `buffer`.
    pub fn clobber(&mut self, buffer: Name) {
        self.clock += 1;
        self.written[self.unit.number(buffer) % 64] = self.clock;
    }

    pub fn bind(&mut self, name: Name, value: Value<'ctx>, definition: Option<Expr>) {
        self.remember(Key::Value(Expr::typed_var(name, value.ty)), value.raw);
        self.bindings.insert(name, Binding { depth: self.loop_depth, definition });
    }

    /// Binds an `i32` scalar by its `i64` value, which may be one that does not fit.
    pub fn bind_index(&mut self, name: Name, wide: Value<'ctx>, definition: Option<Expr>) {
        if definition.as_ref().is_some_and(|definition| self.may_be_vast(definition)) {
            self.unit.vast.insert(name);
        }
        self.bind(name, self.b.cast(wide, Type::I32), definition);
        self.bind(wide_var(name).as_var().expect("it is a variable"), wide, None);
    }

    /// The value of a name that comes from outside this function.
    pub fn capture(&mut self, key: Key) -> Raw<'ctx> {
        if let Some(&(raw, _)) = self.captured.get(&key) {
            return raw;
        }
        let offset = self.place(&key);
        let b = &self.prologue;
        let address = b.advance_by(self.param(1).into_pointer_value().into(), Type::U8, offset as i64);
        let raw = match &key {
            Key::Value(e) => b.load(address, e.ty()).raw,
            _ => b.load_raw(address, b.pointer_type(), 8),
        };
        self.captured.insert(key, (raw, offset));
        raw
    }

    /// Finds or makes room for `key` in the closure.
    fn place(&mut self, key: &Key) -> usize {
        let Some(words) = &self.words else {
            let bytes = if let Key::Value(e) = key { size_in_memory(e.ty()) } else { 8 };
            let offset = self.closure_bytes;
            self.closure_bytes += bytes.next_multiple_of(8);
            return offset;
        };
        let (word, text) = match key {
            Key::Value(e) => match e.op() {
                Op::Param(name) => (Some(Word::Param(name)), name),
                Op::Field(name, field, dim) => (Some(Word::Field(name, field, dim)), name),
                _ => (None, e.to_string().trim_end().into()),
            },
            Key::Buffer(name) | Key::Element(name, _) | Key::Anchor(name, _) => {
                (Some(Word::Address(*name)), *name)
            }
        };
        let position = words.iter().position(|&other| Some(other) == word);
        if position.is_none() {
            self.unit.reject(format!("`{text}`, which is not in scope"));
        }
        8 * position.unwrap_or(0)
    }

    /// The address of the first element of `buffer`.
    pub fn base(&mut self, buffer: Name) -> Address<'ctx> {
        let key = Key::Buffer(buffer);
        let local = self.recall(&key).or_else(|| self.unit.tables.get(&buffer).map(|&table| table.into()));
        let pointer = local.unwrap_or_else(|| self.capture(key)).into_pointer_value();
        let number = self.unit.tags.len();
        let tag = self
            .unit
            .tags
            .entry(buffer)
            .or_insert_with(|| alias_tag(self.b, &format!("{}.{number}", label(buffer))));
        Address { pointer, tag: Some(*tag) }
    }

    /// New stack memory that lasts as long as the function.
    pub fn alloca(&mut self, bytes: usize, name: &str) -> PointerValue<'ctx> {
        self.stack_bytes += bytes.next_multiple_of(ALIGNMENT);
        let b = &self.prologue;
        let pointer = built(b.llvm.build_alloca(b.context.i8_type().array_type(bytes as u32), name));
        b.align(pointer.as_instruction_value().expect("an alloca is an instruction"), ALIGNMENT);
        pointer
    }

    /// Stack memory for a `ty`, shared with every other use that has the same `role`.
    pub fn slot(&mut self, role: usize, ty: Type) -> Address<'ctx> {
        let bytes = size_in_memory(ty).next_power_of_two().max(ALIGNMENT);
        let pointer = self.slots.get(&(role, bytes)).copied().unwrap_or_else(|| self.alloca(bytes, "slot"));
        self.slots.insert((role, bytes), pointer);
        pointer.into()
    }

    /// The lanes that are on for an access of this many.
    pub fn mask(&mut self, lanes: u16) -> Option<Value<'ctx>> {
        let mask = self.masks.iter().rfind(|mask| mask.lanes() == lanes)?.clone();
        Some(self.value(&mask))
    }

    /// That of an access to `buffer`.
    pub fn mask_for(&mut self, buffer: Name, lanes: u16) -> Option<Value<'ctx>> {
        if self.unit.registers.contains(&buffer) { None } else { self.mask(lanes) }
    }
}

/// Type-based alias analysis with one type per buffer: unlike scopes, it takes linear space.
fn alias_tag<'ctx>(b: &Builder<'_, 'ctx>, name: &str) -> MetadataValue<'ctx> {
    let (context, zero) = (b.context, b.int(Type::I64, 0).raw.into());
    let root = context.metadata_node(&[context.metadata_string("buffers").into()]);
    let ty = context.metadata_node(&[context.metadata_string(name).into(), root.into(), zero]).into();
    context.metadata_node(&[ty, ty, zero])
}

fn size_in_memory(ty: Type) -> usize {
    stored(ty).bytes() * usize::from(ty.lanes)
}

fn declare<'ctx>(b: &Builder<'_, 'ctx>, target: &Target, name: &str, is_task: bool) -> FunctionValue<'ctx> {
    let range = if is_task { vec![b.ty(Type::I64); 2] } else { Vec::new() };
    let params = [b.pointer_type(); 2].into_iter().chain(range).map_into().collect_vec();
    let linkage = if is_task { Linkage::Internal } else { Linkage::External };
    let function = b.module.add_function(name, b.ty(Type::U8).fn_type(&params, false), Some(linkage));
    let (features, width) = (target.llvm_features(), (8 * target.vector_bytes()).to_string());
    let mut settings = vec![("target-cpu", &target.cpu), ("target-features", &features)];
    if target.isa != Isa::Aarch64 {
        settings.extend([("prefer-vector-width", &width), ("min-legal-vector-width", &width)]);
    }
    for (key, value) in settings {
        function.add_attribute(AttributeLoc::Function, b.context.create_string_attribute(key, value));
    }
    function.add_attribute(AttributeLoc::Function, b.attribute("nounwind"));
    function
}
