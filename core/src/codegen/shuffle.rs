//! Moving lanes about. A value of one lane is a scalar, in operands and in results.

use std::num::NonZero;

use inkwell::types::VectorType;
use inkwell::values::{IntValue, VectorValue};
use itertools::Itertools;

use super::builder::{Builder, Value, built};
use crate::ir::Type;

impl<'ctx> Builder<'_, 'ctx> {
    pub fn splat(&self, scalar: Value<'ctx>, lanes: u16) -> Value<'ctx> {
        self.shuffle(scalar, (0..lanes).map(|_| 0))
    }

    pub fn extract(&self, vector: Value<'ctx>, lane: Value<'ctx>) -> Value<'ctx> {
        if vector.ty.is_scalar() {
            return vector;
        }
        let raw =
            self.llvm.build_extract_element(vector.raw.into_vector_value(), lane.raw.into_int_value(), "");
        Value { raw: built(raw), ty: vector.ty.element() }
    }

    /// A vector of two or more scalars.
    pub fn assemble(&self, scalars: &[Value<'ctx>]) -> Value<'ctx> {
        let ty = scalars[0].ty.with_lanes(scalars.len() as u16);
        Value { raw: self.insert_all(scalars, ty).into(), ty }
    }

    fn insert_all(&self, scalars: &[Value<'ctx>], ty: Type) -> VectorValue<'ctx> {
        scalars.iter().zip(0..).fold(self.vector_type(ty).get_poison(), |vector, (scalar, lane)| {
            let lane = self.context.i32_type().const_int(lane, false);
            built(self.llvm.build_insert_element(vector, scalar.raw, lane, ""))
        })
    }

    fn vector(&self, value: Value<'ctx>) -> VectorValue<'ctx> {
        if value.ty.is_scalar() { self.insert_all(&[value], value.ty) } else { value.raw.into_vector_value() }
    }

    /// The given lanes of `value`. A lane past its end is poison.
    pub fn shuffle(&self, value: Value<'ctx>, lanes: impl IntoIterator<Item = usize>) -> Value<'ctx> {
        let (lanes, available) = (lanes.into_iter().collect_vec(), usize::from(value.ty.lanes));
        match *lanes {
            _ if lanes.iter().copied().eq(0..available) => value,
            [lane] => self.extract(value, self.int(Type::I32, lane as i64)),
            _ => {
                let nothing = self.vector_type(value.ty).get_poison();
                let lanes = lanes.into_iter().map(|lane| Some(lane).filter(|&lane| lane < available));
                self.pick(value, nothing, lanes)
            }
        }
    }

    fn pick(
        &self,
        left: Value<'ctx>,
        right: VectorValue<'ctx>,
        lanes: impl Iterator<Item = Option<usize>>,
    ) -> Value<'ctx> {
        let index = self.context.i32_type();
        let mask = lanes
            .map(|lane| lane.map_or(index.get_poison(), |i| index.const_int(i as u64, false)))
            .collect_vec();
        let raw =
            self.llvm.build_shuffle_vector(self.vector(left), right, VectorType::const_vector(&mask), "");
        Value { raw: built(raw).into(), ty: left.ty.with_lanes(mask.len() as u16) }
    }

    /// The given lanes of `values` laid end to end.
    pub fn shuffle_all(&self, values: &[Value<'ctx>], lanes: impl IntoIterator<Item = usize>) -> Value<'ctx> {
        if let [value] = *values {
            return self.shuffle(value, lanes);
        }
        let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
        let (left, right) = (self.concat(left), self.concat(right));
        // The instruction wants operands of one width.
        let (split, width) = (usize::from(left.ty.lanes), left.ty.lanes.max(right.ty.lanes));
        let (left, right) = (self.window(left, 0, width), self.window(right, 0, width));
        let place = |lane| Some(if lane < split { lane } else { lane - split + usize::from(width) });
        self.pick(left, self.vector(right), lanes.into_iter().map(place))
    }

    pub fn concat(&self, values: &[Value<'ctx>]) -> Value<'ctx> {
        if values.len() > 1 && values.iter().all(|value| value.ty.is_scalar()) {
            return self.assemble(values);
        }
        self.shuffle_all(values, 0..values.iter().map(|value| usize::from(value.ty.lanes)).sum())
    }

    pub fn interleave(&self, values: &[Value<'ctx>]) -> Value<'ctx> {
        let (count, lanes) = (values.len(), usize::from(values[0].ty.lanes));
        self.shuffle_all(values, (0..count * lanes).map(|i| i % count * lanes + i / count))
    }

    /// Adjacent lanes from `start` on. Those past the end are poison.
    pub fn window(&self, value: Value<'ctx>, start: usize, lanes: u16) -> Value<'ctx> {
        self.shuffle(value, start..start + usize::from(lanes))
    }

    /// Lanes `start`, `start + stride` and so on.
    pub fn slice(&self, value: Value<'ctx>, start: i64, stride: i64, lanes: u16) -> Value<'ctx> {
        self.shuffle(value, (0..i64::from(lanes)).map(|i| (start + i * stride) as usize))
    }

    pub fn reverse(&self, value: Value<'ctx>) -> Value<'ctx> {
        self.shuffle(value, (0..value.ty.lanes.into()).rev())
    }

    /// An integer with one bit for each lane of `mask`.
    pub fn pack(&self, mask: Value<'ctx>) -> IntValue<'ctx> {
        let width =
            NonZero::new(mask.ty.lanes.into()).and_then(|bits| self.context.custom_width_int_type(bits).ok());
        built(self.llvm.build_bit_cast(mask.raw, width.expect("a vector has lanes"), "")).into_int_value()
    }

    /// One lane of a packed mask.
    pub fn bit(&self, bits: IntValue<'ctx>, lane: Value<'ctx>) -> Value<'ctx> {
        let amount =
            built(self.llvm.build_int_cast_sign_flag(lane.raw.into_int_value(), bits.get_type(), false, ""));
        let shifted = built(self.llvm.build_right_shift(bits, amount, false, ""));
        Value {
            raw: built(self.llvm.build_int_truncate(shifted, self.context.bool_type(), "")).into(),
            ty: Type::BOOL,
        }
    }

    /// Combines all lanes with LLVM's integer reduction called `operator`.
    pub fn reduce(&self, operator: &str, vector: Value<'ctx>) -> Value<'ctx> {
        if vector.ty.is_scalar() {
            return vector;
        }
        Value {
            ty: vector.ty.element(),
            ..self.lanewise(&format!("llvm.vector.reduce.{operator}"), &[vector])
        }
    }
}
