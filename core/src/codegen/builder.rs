//! LLVM instructions on values that know their IR type, so that one call serves scalars and
//! vectors, signed and unsigned.

use std::cmp::Ordering;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::BuilderError;
use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::types::{BasicType, BasicTypeEnum, VectorType};
use inkwell::values::{
    AsValueRef, BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode as Opcode, InstructionValue,
    MetadataValue, PointerValue,
};
use inkwell::{AddressSpace, FloatPredicate, IntPredicate};
use itertools::Itertools;

use crate::ir::{Kind, Op, Scalar, Type};

/// Any LLVM value, pointers included.
pub type Raw<'ctx> = BasicValueEnum<'ctx>;

#[derive(Clone, Copy)]
pub struct Value<'ctx> {
    pub raw: Raw<'ctx>,
    pub ty: Type,
}

/// A place in memory.
#[derive(Clone, Copy)]
pub struct Address<'ctx> {
    pub pointer: PointerValue<'ctx>,
    /// Accesses with different tags never overlap.
    pub tag: Option<MetadataValue<'ctx>>,
}

impl<'ctx> From<PointerValue<'ctx>> for Address<'ctx> {
    fn from(pointer: PointerValue<'ctx>) -> Self {
        Address { pointer, tag: None }
    }
}

/// Unwraps what inkwell built. It fails only when it is misused, whatever the pipeline.
pub fn built<T>(result: Result<T, BuilderError>) -> T {
    result.expect("the builder is positioned, and the operands fit the instruction")
}

pub struct Builder<'a, 'ctx> {
    pub context: &'ctx Context,
    pub module: &'a Module<'ctx>,
    pub llvm: inkwell::builder::Builder<'ctx>,
}

/// Types and constants.
impl<'a, 'ctx> Builder<'a, 'ctx> {
    pub fn new(context: &'ctx Context, module: &'a Module<'ctx>) -> Self {
        Builder { context, module, llvm: context.create_builder() }
    }

    pub fn ty(&self, ty: Type) -> BasicTypeEnum<'ctx> {
        match (ty.kind, ty.bits) {
            _ if ty.is_vector() => self.vector_type(ty).into(),
            (Kind::Float, 32) => self.context.f32_type().into(),
            (Kind::Float, _) => self.context.f64_type().into(),
            (_, 1) => self.context.bool_type().into(),
            (_, 8) => self.context.i8_type().into(),
            (_, 16) => self.context.i16_type().into(),
            (_, 32) => self.context.i32_type().into(),
            (_, 64) => self.context.i64_type().into(),
            _ => self.context.i128_type().into(),
        }
    }

    /// A vector type even for one lane.
    pub fn vector_type(&self, ty: Type) -> VectorType<'ctx> {
        match self.ty(ty.element()) {
            BasicTypeEnum::FloatType(element) => element.vec_type(ty.lanes.into()),
            element => element.into_int_type().vec_type(ty.lanes.into()),
        }
    }

    pub fn pointer_type(&self) -> BasicTypeEnum<'ctx> {
        self.context.ptr_type(AddressSpace::default()).into()
    }

    /// The constant that has these bits in every lane.
    pub fn bits(&self, ty: Type, bits: u64) -> Value<'ctx> {
        let integer = ty.element().with_kind(Kind::UInt);
        let raw = self.ty(integer).into_int_type().const_int(bits, false).into();
        self.splat(self.reinterpret(Value { raw, ty: integer }, ty.element()), ty.lanes)
    }

    pub fn int(&self, ty: Type, value: i64) -> Value<'ctx> {
        self.bits(ty, Scalar::Int(value.into()).to_bits(ty))
    }

    pub fn float(&self, ty: Type, value: f64) -> Value<'ctx> {
        self.bits(ty, Scalar::Float(value).to_bits(ty))
    }

    /// A constant vector, given the value of each lane.
    pub fn by_lane(&self, ty: Type, lane: impl Fn(i64) -> i64) -> Value<'ctx> {
        let lanes = (0..ty.lanes).map(|i| self.int(ty.element(), lane(i.into())).raw).collect_vec();
        Value { raw: VectorType::const_vector(&lanes).into(), ty }
    }
}

/// Arithmetic. Integers wrap and floats round as written.
impl<'ctx> Builder<'_, 'ctx> {
    pub fn binary(&self, opcode: Opcode, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        Value { raw: built(self.llvm.build_binop(opcode, a.raw, b.raw, "")), ty: a.ty }
    }

    pub fn add(&self, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        self.binary(if a.ty.is_float() { Opcode::FAdd } else { Opcode::Add }, a, b)
    }

    pub fn sub(&self, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        self.binary(if a.ty.is_float() { Opcode::FSub } else { Opcode::Sub }, a, b)
    }

    pub fn mul(&self, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        self.binary(if a.ty.is_float() { Opcode::FMul } else { Opcode::Mul }, a, b)
    }

    pub fn and(&self, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        self.binary(Opcode::And, a, b)
    }

    pub fn not(&self, a: Value<'ctx>) -> Value<'ctx> {
        self.binary(Opcode::Xor, a, self.int(a.ty, -1))
    }

    pub fn shift_left(&self, a: Value<'ctx>, amount: i64) -> Value<'ctx> {
        self.binary(Opcode::Shl, a, self.int(a.ty, amount))
    }

    pub fn shift_right(&self, a: Value<'ctx>, amount: Value<'ctx>) -> Value<'ctx> {
        self.binary(if a.ty.is_signed() { Opcode::AShr } else { Opcode::LShr }, a, amount)
    }

    /// On floats this is `b` unless `a < b`, as in x86's instruction.
    pub fn min(&self, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        match a.ty.kind {
            Kind::Float | Kind::BFloat => self.select(self.compare(Op::Lt, a, b), a, b),
            Kind::Int => self.lanewise("llvm.smin", &[a, b]),
            Kind::UInt => self.lanewise("llvm.umin", &[a, b]),
        }
    }

    /// On floats this is `b` unless `a > b`.
    pub fn max(&self, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        match a.ty.kind {
            Kind::Float | Kind::BFloat => self.select(self.compare(Op::Lt, b, a), a, b),
            Kind::Int => self.lanewise("llvm.smax", &[a, b]),
            Kind::UInt => self.lanewise("llvm.umax", &[a, b]),
        }
    }

    pub fn compare(&self, op: Op, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        let (float, signed, unsigned) = match op {
            Op::Eq => (FloatPredicate::OEQ, IntPredicate::EQ, IntPredicate::EQ),
            Op::Ne => (FloatPredicate::UNE, IntPredicate::NE, IntPredicate::NE),
            Op::Lt => (FloatPredicate::OLT, IntPredicate::SLT, IntPredicate::ULT),
            _ => (FloatPredicate::OLE, IntPredicate::SLE, IntPredicate::ULE),
        };
        let integer = if a.ty.is_signed() { signed } else { unsigned };
        let raw = match (a.raw, b.raw) {
            (Raw::IntValue(x), Raw::IntValue(y)) => {
                built(self.llvm.build_int_compare(integer, x, y, "")).into()
            }
            (Raw::FloatValue(x), Raw::FloatValue(y)) => {
                built(self.llvm.build_float_compare(float, x, y, "")).into()
            }
            (x, y) if a.ty.is_float() => {
                built(self.llvm.build_float_compare(float, x.into_vector_value(), y.into_vector_value(), ""))
                    .into()
            }
            (x, y) => {
                built(self.llvm.build_int_compare(integer, x.into_vector_value(), y.into_vector_value(), ""))
                    .into()
            }
        };
        Value { raw, ty: Type::BOOL.with_lanes(a.ty.lanes) }
    }

    pub fn select(&self, condition: Value<'ctx>, a: Value<'ctx>, b: Value<'ctx>) -> Value<'ctx> {
        let raw = match condition.raw {
            Raw::VectorValue(mask) => self.llvm.build_select(mask, a.raw, b.raw, ""),
            flag => self.llvm.build_select(flag.into_int_value(), a.raw, b.raw, ""),
        };
        Value { raw: built(raw), ty: a.ty }
    }

    /// Converts each lane to the element type of `to`.
    pub fn cast(&self, a: Value<'ctx>, to: Type) -> Value<'ctx> {
        let ty = to.with_lanes(a.ty.lanes);
        let convert = |opcode| Value { raw: built(self.llvm.build_cast(opcode, a.raw, self.ty(ty), "")), ty };
        match (a.ty.kind, ty.kind, a.ty.bits.cmp(&ty.bits)) {
            (Kind::BFloat, ..) | (_, Kind::BFloat, _) => unreachable!("lowering leaves no halves"),
            (Kind::Float, Kind::Float, Ordering::Less) => convert(Opcode::FPExt),
            (Kind::Float, Kind::Float, Ordering::Greater) => convert(Opcode::FPTrunc),
            (Kind::Float, _, _) if ty.is_bool() => self.cast(self.cast(a, Type::I32), ty),
            (Kind::Float, Kind::Int, _) => self.freeze(convert(Opcode::FPToSI)),
            (Kind::Float, Kind::UInt, _) => self.freeze(convert(Opcode::FPToUI)),
            (Kind::Int, Kind::Float, _) => convert(Opcode::SIToFP),
            (Kind::UInt, Kind::Float, _) => convert(Opcode::UIToFP),
            (_, _, Ordering::Equal) => Value { raw: a.raw, ty },
            (_, _, Ordering::Greater) => convert(Opcode::Trunc),
            (Kind::Int, _, Ordering::Less) => convert(Opcode::SExt),
            (Kind::UInt, _, Ordering::Less) => convert(Opcode::ZExt),
        }
    }

    /// The same bits as a `ty`, which may have other lanes.
    pub fn reinterpret(&self, a: Value<'ctx>, ty: Type) -> Value<'ctx> {
        Value { raw: built(self.llvm.build_bit_cast(a.raw, self.ty(ty), "")), ty }
    }

    /// Turns poison into some ordinary value.
    pub fn freeze(&self, a: Value<'ctx>) -> Value<'ctx> {
        // SAFETY: the builder and the value are live, and the result is a value of the same type.
        let raw = unsafe {
            Raw::new(llvm_sys::core::LLVMBuildFreeze(
                self.llvm.as_mut_ptr(),
                a.raw.as_value_ref(),
                c"".as_ptr(),
            ))
        };
        Value { raw, ty: a.ty }
    }
}

/// Calls.
impl<'ctx> Builder<'_, 'ctx> {
    pub fn intrinsic(&self, name: &str, overloads: &[BasicTypeEnum<'ctx>]) -> FunctionValue<'ctx> {
        Intrinsic::find(name)
            .and_then(|intrinsic| intrinsic.get_declaration(self.module, overloads))
            .unwrap_or_else(|| panic!("LLVM has no intrinsic {name}"))
    }

    /// Declares a C function that takes arguments such as `args`.
    pub fn external(
        &self,
        name: &str,
        result: Option<BasicTypeEnum<'ctx>>,
        args: &[Raw<'ctx>],
        attributes: &[&str],
    ) -> FunctionValue<'ctx> {
        self.module.get_function(name).unwrap_or_else(|| {
            let params = args.iter().map(|arg| arg.get_type().into()).collect_vec();
            let ty = match result {
                Some(result) => result.fn_type(&params, false),
                None => self.context.void_type().fn_type(&params, false),
            };
            let function = self.module.add_function(name, ty, None);
            for name in attributes.iter().chain(&["nounwind"]) {
                function.add_attribute(AttributeLoc::Function, self.attribute(name));
            }
            function
        })
    }

    /// The attribute `name`, with the value zero if it takes one.
    pub fn attribute(&self, name: &str) -> Attribute {
        self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
    }

    /// Calls `function` for its effect.
    pub fn perform(&self, function: FunctionValue<'ctx>, args: &[Raw<'ctx>]) -> InstructionValue<'ctx> {
        let args = args.iter().map(|&arg| arg.into()).collect_vec();
        let result = built(self.llvm.build_call(function, &args, "")).try_as_basic_value();
        result
            .basic()
            .and_then(|raw| raw.as_instruction_value())
            .unwrap_or_else(|| result.unwrap_instruction())
    }

    pub fn call(&self, function: FunctionValue<'ctx>, args: &[Raw<'ctx>]) -> Raw<'ctx> {
        let args = args.iter().map(|&arg| arg.into()).collect_vec();
        built(self.llvm.build_call(function, &args, "")).try_as_basic_value().unwrap_basic()
    }

    /// A generic intrinsic whose result has the type of its first operand.
    pub fn lanewise(&self, name: &str, args: &[Value<'ctx>]) -> Value<'ctx> {
        let function = self.intrinsic(name, &[self.ty(args[0].ty)]);
        Value { raw: self.call(function, &args.iter().map(|arg| arg.raw).collect_vec()), ty: args[0].ty }
    }
}

/// How values of `ty` are kept in memory: bools are bytes.
pub fn stored(ty: Type) -> Type {
    ty.with_bits(ty.bits.max(8))
}

/// Memory.
impl<'ctx> Builder<'_, 'ctx> {
    /// The address `count` values of the type `element` further on, which need not be in bounds.
    pub fn advance(&self, address: Address<'ctx>, element: Type, count: Value<'ctx>) -> Address<'ctx> {
        let (element, count) = (self.ty(stored(element.element())), self.cast(count, Type::I64).raw);
        // SAFETY: one integer index is valid for any element type.
        let pointer = unsafe { self.llvm.build_gep(element, address.pointer, &[count.into_int_value()], "") };
        Address { pointer: built(pointer), ..address }
    }

    pub fn advance_by(&self, address: Address<'ctx>, element: Type, count: i64) -> Address<'ctx> {
        if count == 0 { address } else { self.advance(address, element, self.int(Type::I64, count)) }
    }

    pub fn load(&self, address: Address<'ctx>, ty: Type) -> Value<'ctx> {
        let raw = self.load_raw(address, self.ty(stored(ty)), ty.bytes());
        self.cast(Value { raw, ty: stored(ty) }, ty)
    }

    pub fn store(&self, address: Address<'ctx>, value: Value<'ctx>) {
        self.store_raw(address, self.cast(value, stored(value.ty)).raw, value.ty.bytes());
    }

    pub fn load_raw(&self, address: Address<'ctx>, ty: BasicTypeEnum<'ctx>, alignment: usize) -> Raw<'ctx> {
        let raw = built(self.llvm.build_load(ty, address.pointer, ""));
        let load = raw.as_instruction_value().expect("a load is an instruction");
        self.align(load, alignment);
        self.tag(load, address);
        raw
    }

    pub fn store_raw(
        &self,
        address: Address<'ctx>,
        raw: Raw<'ctx>,
        alignment: usize,
    ) -> InstructionValue<'ctx> {
        let store = built(self.llvm.build_store(address.pointer, raw));
        self.align(store, alignment);
        self.tag(store, address);
        store
    }

    pub fn align(&self, access: InstructionValue<'ctx>, bytes: usize) {
        access.set_alignment(bytes as u32).expect("the alignment is a power of two");
    }

    /// Says that `access` touches the buffer of `address` alone.
    pub fn tag(&self, access: InstructionValue<'ctx>, address: Address<'ctx>) {
        if let Some(tag) = address.tag {
            self.annotate(access, "tbaa", tag);
        }
    }

    pub fn annotate(&self, instruction: InstructionValue<'ctx>, kind: &str, node: MetadataValue<'ctx>) {
        instruction.set_metadata(node, self.context.get_kind_id(kind)).expect("the metadata is a node");
    }
}

/// Control flow.
impl<'ctx> Builder<'_, 'ctx> {
    pub fn here(&self) -> BasicBlock<'ctx> {
        self.llvm.get_insert_block().expect("the builder is positioned")
    }

    /// A new block, just after the current one.
    pub fn block(&self, name: &str) -> BasicBlock<'ctx> {
        self.context.insert_basic_block_after(self.here(), name)
    }

    pub fn enter(&self, block: BasicBlock<'ctx>) {
        self.llvm.position_at_end(block);
    }

    pub fn jump(&self, block: BasicBlock<'ctx>) {
        built(self.llvm.build_unconditional_branch(block));
    }

    pub fn branch(
        &self,
        on: Value<'ctx>,
        yes: BasicBlock<'ctx>,
        no: BasicBlock<'ctx>,
    ) -> InstructionValue<'ctx> {
        built(self.llvm.build_conditional_branch(on.raw.into_int_value(), yes, no))
    }

    /// Goes on in a new block if `condition` holds, as it nearly always does.
    pub fn expect(&self, condition: Value<'ctx>, otherwise: BasicBlock<'ctx>) {
        let next = self.block("");
        let [often, rarely] = [1 << 20, 1].map(|weight| self.int(Type::I32, weight).raw.into());
        let weights = [self.context.metadata_string("branch_weights").into(), often, rarely];
        self.annotate(self.branch(condition, next, otherwise), "prof", self.context.metadata_node(&weights));
        self.enter(next);
    }

    /// Runs `body` for the number of each of `lanes`.
    pub fn each_lane(&self, lanes: u16, body: impl FnOnce(Value<'ctx>)) {
        self.repeat("lane", self.int(Type::I64, 0), self.int(Type::I64, lanes.into()), 1, body);
    }

    /// Runs `body` for each `i64` from `begin` up to `end`, which must be one or more whole steps on.
    pub fn repeat(
        &self,
        name: &str,
        begin: Value<'ctx>,
        end: Value<'ctx>,
        step: i64,
        body: impl FnOnce(Value<'ctx>),
    ) {
        let (before, head) = (self.here(), self.block(name));
        self.jump(head);
        self.enter(head);
        let phi = built(self.llvm.build_phi(self.ty(Type::I64), name));
        let counter = phi.as_basic_value();
        body(Value { raw: counter, ty: Type::I64 });
        let step = self.int(Type::I64, step).raw.into_int_value();
        let next = built(self.llvm.build_int_nsw_add(counter.into_int_value(), step, ""));
        phi.add_incoming(&[(&begin.raw, before), (&next, self.here())]);
        let after = self.block("");
        self.branch(self.compare(Op::Ne, Value { raw: next.into(), ty: Type::I64 }, end), head, after);
        self.enter(after);
    }

    pub fn when(&self, condition: Value<'ctx>, body: impl FnOnce()) {
        let [after, then] = ["", "then"].map(|name| self.block(name));
        self.branch(condition, then, after);
        self.enter(then);
        body();
        self.jump(after);
        self.enter(after);
    }

    /// Calls `arm` with true and then false, to emit the two sides of a branch. Returns what it
    /// made of each, with the block in which that side ended.
    pub fn fork<T>(
        &self,
        condition: Value<'ctx>,
        mut arm: impl FnMut(bool) -> T,
    ) -> [(T, BasicBlock<'ctx>); 2] {
        let [after, no, yes] = ["", "else", "then"].map(|name| self.block(name));
        self.branch(condition, yes, no);
        let ends = [(true, yes), (false, no)].map(|(holds, block)| {
            self.enter(block);
            let end = (arm(holds), self.here());
            self.jump(after);
            end
        });
        self.enter(after);
        ends
    }

    /// A [`Builder::fork`] whose sides each give a value.
    pub fn choose(&self, condition: Value<'ctx>, mut arm: impl FnMut(bool) -> Value<'ctx>) -> Value<'ctx> {
        self.choose_all(condition, |holds| vec![arm(holds)])[0]
    }

    pub fn choose_all(
        &self,
        condition: Value<'ctx>,
        arm: impl FnMut(bool) -> Vec<Value<'ctx>>,
    ) -> Vec<Value<'ctx>> {
        let [(yes, yes_block), (no, no_block)] = self.fork(condition, arm);
        let join = |(yes, no): (Value<'ctx>, Value<'ctx>)| {
            let phi = built(self.llvm.build_phi(self.ty(yes.ty), ""));
            phi.add_incoming(&[(&yes.raw, yes_block), (&no.raw, no_block)]);
            Value { raw: phi.as_basic_value(), ty: yes.ty }
        };
        yes.into_iter().zip(no).map(join).collect()
    }
}
