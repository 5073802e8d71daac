//! Statements: loops, branches, allocations and checks.

use inkwell::attributes::AttributeLoc;
use inkwell::values::{BasicValue, PointerValue};

use super::builder::{Raw, Value, built};
use super::emitter::{Emitter, Key, label};
use crate::ir::{
    Alias, Allocation, Expr, Loop, LoopKind, Message, Name, Op, Stmt, Type, exprs_in, statements, visit_all,
    with_stack,
};
use crate::policy::is_on_stack;
use crate::runtime::abi;
use crate::target::Profile;

/// Several of LLVM's passes take time in the square of the loops that follow one another in a function.
const MOST_LOOPS_IN_A_ROW: usize = 256;

/// An allocation that has not been freed yet.
struct Live<'ctx> {
    buffer: Name,
    pointer: PointerValue<'ctx>,
    on_stack: bool,
}

impl<'ctx> Emitter<'_, 'ctx> {
    /// The body of a function or of a loop.
    pub fn body(&mut self, block: &[Stmt]) {
        let outer = std::mem::replace(&mut self.is_crowded, outermost_loops(block) > MOST_LOOPS_IN_A_ROW);
        self.block(block);
        self.is_crowded = outer;
    }

    fn block(&mut self, block: &[Stmt]) {
        self.scoped(|this| {
            let mut live = Vec::new();
            let is_store = |stmt: &Stmt| matches!(stmt, Stmt::Store { .. });
            for run in block.chunk_by(|a, b| is_store(a) && is_store(b)) {
                this.survey_loads(if is_store(&run[0]) { run } else { &[] });
                run.iter().for_each(|stmt| this.stmt(stmt, &mut live));
            }
            live.iter().rev().for_each(|allocation| this.free(allocation));
        });
    }

    fn stmt(&mut self, stmt: &Stmt, live: &mut Vec<Live<'ctx>>) {
        match stmt {
            Stmt::Let { name, value: definition } => {
                let known = Some(definition.clone()).filter(|e| !e.reads_memory());
                if definition.ty() == Type::I32 {
                    let wide = self.wide_value(definition);
                    self.bind_index(*name, wide, known);
                } else {
                    let value = self.value(definition);
                    self.bind(*name, value, known);
                }
            }
            Stmt::For(l) => self.for_loop(l),
            Stmt::If { condition, then, .. } if condition.ty().is_vector() => self.masked(condition, then),
            Stmt::If { condition, then, otherwise } => {
                let (b, condition) = (self.b, self.condition(condition));
                if otherwise.is_empty() {
                    b.when(condition, || self.block(then));
                } else {
                    b.fork(condition, |holds| self.block(if holds { then } else { otherwise }));
                }
            }
            Stmt::Store { buffer, index, value, atomic } => {
                if *atomic {
                    self.atomic_store(*buffer, index, value);
                } else {
                    self.store(*buffer, index, value);
                }
                self.clobber(*buffer);
            }
            Stmt::Allocate(allocation) => live.push(self.allocate(allocation)),
            Stmt::Free { buffer } => {
                live.extract_if(.., |it| it.buffer == *buffer).for_each(|it| self.free(&it))
            }
            Stmt::Assert { condition, message } => self.assert(condition, message),
            Stmt::Prefetch { buffer, index } => self.prefetch(*buffer, index),
            Stmt::Produce { func, body }
                if let Some(index) = self.unit.interface.stages.get_index_of(func) =>
            {
                let outer = std::mem::replace(&mut self.stage, index + 1);
                self.announce(self.stage);
                self.block(body);
                self.stage = outer;
                self.announce(outer);
            }
            Stmt::Produce { body, .. } if self.is_producing => self.block(body),
            Stmt::Produce { func, body } => self.outermost_nest(*func, body),
            Stmt::Provide { func, .. } => self.unit.reject(format!("a store to `{func}` by coordinates")),
        }
    }

    /// Tells the runtime when the nest ends, so that it can be timed on its own.
    fn outermost_nest(&mut self, func: Name, body: &[Stmt]) {
        self.is_producing = true;
        let fills_kept =
            |stmt: &Stmt| matches!(stmt, Stmt::Store { buffer, .. } if self.unit.kept.contains(buffer));
        if !self.unit.kept.is_empty() && statements(body).any(fills_kept) {
            let (b, args) = (self.b, [self.param(0)]);
            let raw = b.call(b.external(abi::IS_KEPT, Some(b.ty(Type::U8)), &args, &[]), &args);
            b.when(b.compare(Op::Eq, Value { raw, ty: Type::U8 }, b.int(Type::U8, 0)), || self.block(body));
        } else {
            self.block(body);
        }
        self.is_producing = false;
        let number = self.b.int(Type::U32, self.unit.interface.nests.len() as i64);
        self.unit.interface.nests.push(func);
        self.call_runtime(abi::LAP, &[self.param(0), number.raw], &[]);
    }

    /// A value to branch on. Memory may be uninitialised, and branching on that is undefined in LLVM.
    fn condition(&mut self, condition: &Expr) -> Value<'ctx> {
        let value = self.value(condition);
        if condition.reads_memory() { self.b.freeze(value) } else { value }
    }

    fn masked(&mut self, condition: &Expr, body: &[Stmt]) {
        let (b, own) = (self.b, self.condition(condition));
        let mask = self.mask(condition.lanes()).map_or(own, |outer| b.and(outer, own));
        // A variable, so that a task can capture it. No name in a module has a space.
        let name = Name::from(&format!("mask {}", self.masks.len()));
        self.scoped(|this| {
            this.bind(name, mask, None);
            this.masks.push(Expr::typed_var(name, mask.ty));
            b.when(b.reduce("or", mask), || this.block(body));
            this.masks.pop();
        });
    }

    fn for_loop(&mut self, l: &Loop) {
        let b = self.b;
        let [begin, extent] = [&l.min, &l.extent].map(|e| self.wide_value(e));
        let end = b.add(begin, extent);
        // The second iteration sees the stores of the first.
        for stmt in statements(&l.body) {
            if let Stmt::Store { buffer, .. } = stmt {
                self.clobber(*buffer);
            }
        }
        let mut run = || match l.kind == LoopKind::Parallel || self.is_crowded {
            true => self.as_task(l, begin, end),
            false => self.iterate(l, begin, end),
        };
        match l.extent.as_i64() {
            Some(1..) => run(),
            _ => b.when(b.compare(Op::Lt, b.int(Type::I64, 0), extent), run),
        }
    }

    /// Runs the body of `l` over a range that is not empty. The counter has 64 bits, as addresses do.
    fn iterate(&mut self, l: &Loop, begin: Value<'ctx>, end: Value<'ctx>) {
        let (b, log) = (self.b, scale_log(l));
        self.loop_depth += 1;

        b.repeat(&label(l.var), b.shift_left(begin, log), b.shift_left(end, log), 1 << log, |scaled| {
            let amount = b.int(Type::I64, log);
            let counter = b.shift_right(scaled, amount);
            let shift = counter.raw.as_instruction_value().expect("the counter is not a constant");
            shift.set_exact_flag(true).expect("a shift may be exact");
            self.scoped(|this| {
                this.bind_index(l.var, counter, None);
                this.body(&l.body);
            });
        });
        self.loop_depth -= 1;
    }

    /// Makes a function of the loop, and has the runtime share out its iterations if it is parallel.
    fn as_task(&mut self, l: &Loop, begin: Value<'ctx>, end: Value<'ctx>) {
        let (b, resume) = (self.b, self.b.here());
        let mut task = Emitter::new(b, self.options, self.unit, &format!("task.{}", label(l.var)), None);
        task.masks = self.masks.clone();
        let [first, limit] = [2, 3].map(|position| Value { raw: task.param(position), ty: Type::I64 });
        task.stage = self.stage;
        task.announce(task.stage);
        task.iterate(l, first, limit);
        task.announce(0);
        let function = task.function;
        let (captures, bytes) = task.finish();

        b.enter(resume);
        let closure = self.alloca(bytes, "closure");
        self.scoped(|this| {
            for (key, offset) in captures {
                let address = b.advance_by(closure.into(), Type::U8, offset as i64);
                match key {
                    Key::Value(e) => b.store(address, this.value(&e)),
                    Key::Buffer(name) | Key::Element(name, _) | Key::Anchor(name, _) => {
                        b.store_raw(address, this.base(name).pointer.into(), 8);
                    }
                }
            }
        });
        let raw = if l.kind == LoopKind::Parallel {
            self.fence();
            let task = function.as_global_value().as_pointer_value();
            let args = [self.param(0), task.into(), closure.into(), begin.raw, end.raw];
            b.call(b.external(abi::PARALLEL_FOR, Some(b.ty(Type::U8)), &args, &[]), &args)
        } else {
            b.call(function, &[self.param(0), closure.into(), begin.raw, end.raw])
        };
        b.expect(b.cast(Value { raw, ty: Type::U8 }, Type::BOOL), self.failure);
        self.announce(self.stage);
    }

    fn allocate(&mut self, allocation: &Allocation) -> Live<'ctx> {
        let buffer = allocation.buffer;
        let fits =
            |&bytes: &usize| is_on_stack(Profile::LOOPWRIGHT, allocation.memory, bytes, self.stack_bytes);
        let stack_bytes = allocation.constant_bytes().filter(fits).filter(|_| !allocation.is_kept);
        self.unit.kept.retain(|&other| other != buffer);
        self.unit.kept.extend(allocation.is_kept.then_some(buffer));
        self.unit.interface.keeps |= allocation.is_kept;
        let pointer = match stack_bytes {
            Some(bytes) => {
                let pointer = self.alloca(bytes, &label(buffer));
                self.mark_lifetime("llvm.lifetime.start", pointer);
                pointer
            }
            None => self.allocate_on_heap(allocation),
        };
        let used = allocation.alias.as_ref().map_or(pointer.into(), |Alias { condition, buffer }| {
            let (is_alias, other) = (self.value(condition).raw.into_int_value(), self.base(*buffer).pointer);
            built(self.b.llvm.build_select(is_alias, other, pointer, ""))
        });
        self.remember(Key::Buffer(buffer), used);
        self.unit.elements.insert(buffer, allocation.element);
        Live { buffer, pointer, on_stack: stack_bytes.is_some() }
    }

    fn allocate_on_heap(&mut self, allocation: &Allocation) -> PointerValue<'ctx> {
        let b = self.b;
        // The product saturates just past the limit, so that it cannot overflow.
        let extents = allocation.extents.iter().map(|extent| self.widened(extent).min(1 << 31));
        let elements = extents.reduce(|product, extent| product.min(1 << 31) * extent);
        let (one, elements) = (Expr::int(Type::I64, 1), elements.unwrap_or_else(|| Expr::int(Type::I64, 1)));
        let elements =
            allocation.alias.iter().fold(elements, |own, alias| alias.condition.select(one.clone(), own));
        let elements = self.value(&elements);
        let name = self.unit.message([allocation.buffer.to_string()].into());
        let [name, element_bytes] =
            [name, allocation.element.bytes() as i64].map(|n| b.int(Type::U32, n).raw);
        let args = [self.param(0), name, elements.raw, element_bytes];
        let source = if allocation.is_kept { abi::KEEP } else { abi::ALLOCATE };
        let function = b.external(source, Some(b.pointer_type()), &args, &[]);
        function.add_attribute(AttributeLoc::Return, b.attribute("noalias"));
        let pointer = b.call(function, &args).into_pointer_value();
        let raw = built(b.llvm.build_is_not_null(pointer, "")).into();
        b.expect(Value { raw, ty: Type::BOOL }, self.failure);
        pointer
    }

    fn free(&self, allocation: &Live<'ctx>) {
        if allocation.on_stack {
            self.mark_lifetime("llvm.lifetime.end", allocation.pointer);
        } else {
            self.call_runtime(abi::FREE, &[allocation.pointer.into()], &[]);
        }
    }

    fn mark_lifetime(&self, marker: &str, pointer: PointerValue<'ctx>) {
        self.b.perform(self.b.intrinsic(marker, &[self.b.pointer_type()]), &[pointer.into()]);
    }

    fn call_runtime(&self, name: &str, args: &[Raw<'ctx>], attributes: &[&str]) {
        self.b.perform(self.b.external(name, None, args, attributes), args);
    }

    fn assert(&mut self, condition: &Expr, message: &Message) {
        let (b, mut holds) = (self.b, self.condition(condition));
        if condition.ty().is_vector() {
            let on = self.mask(condition.lanes());
            holds = b.reduce("and", on.map_or(holds, |on| b.select(on, holds, b.int(holds.ty, 1))));
        }
        let report = b.context.append_basic_block(self.function, "error");
        b.expect(holds, report);
        let resume = b.here();

        b.enter(report);
        let values: Vec<_> = self.scoped(|this| message.values.iter().map(|e| this.wide_value(e)).collect());
        let slot = self.slot(0, Type::I64.with_lanes(values.len() as u16));
        for (value, position) in values.into_iter().zip(0..) {
            b.store(b.advance_by(slot, Type::I64, position), value);
        }
        let number = b.int(Type::U32, self.unit.message(message.pieces.clone()));
        self.call_runtime(abi::ERROR, &[self.param(0), number.raw, slot.pointer.into()], &["cold"]);
        b.jump(self.failure);
        b.enter(resume);
    }

    fn prefetch(&mut self, buffer: Name, index: &Expr) {
        let (b, element) = (self.b, self.unit.elements.get(&buffer).copied().unwrap_or(Type::U8));
        let index = if index.ty().is_vector() { index.slice(0, 1, 1) } else { index.clone() };
        let pointer = self.address(buffer, element, &index).pointer.into();
        let [read, keep_close, data] = [0, 3, 1].map(|flag| b.int(Type::I32, flag).raw);
        b.perform(b.intrinsic("llvm.prefetch", &[b.pointer_type()]), &[pointer, read, keep_close, data]);
    }
}

fn outermost_loops(block: &[Stmt]) -> usize {
    let within = |stmt: &Stmt| stmt.blocks().map(|inner| with_stack(|| outermost_loops(inner))).sum();
    block.iter().map(|stmt| if let Stmt::For(_) = stmt { 1 } else { within(stmt) }).sum()
}

/// An innermost loop that steps through vectors counts elements, so that its counter is an offset
/// as it stands. This is the logarithm of the power of two in its smallest step.
fn scale_log(l: &Loop) -> i64 {
    if statements(&l.body).any(|stmt| matches!(stmt, Stmt::For(_))) {
        return 0;
    }
    let (counter, mut logs) = (Expr::var(l.var), Vec::new());
    visit_all(exprs_in(&l.body), |e| {
        if e.args().contains(&counter) {
            let factor = e.args().last().and_then(Expr::as_i64).filter(|_| e.op() == Op::Mul);
            logs.push(factor.map_or(0, |factor| factor.trailing_zeros().min(16)));
        }
        e.var_filter().may_meet(counter.var_filter())
    });
    logs.into_iter().min().unwrap_or(0).into()
}
