//! Lookups in small tables, which are held in registers and permuted.

use itertools::Itertools;

use super::builder::Value;
use super::emitter::Emitter;
use crate::ir::{Expr, Kind, Name, Op, Type};
use crate::policy;

impl<'ctx> Emitter<'_, 'ctx> {
    /// The entries of `table` at `offset` plus `index`, if it is a table and is small enough.
    pub fn permute(&mut self, table: Name, ty: Type, offset: &Expr, index: &Expr) -> Option<Value<'ctx>> {
        let data = self.unit.constants.get(&table)?.clone();
        let per_register = policy::permuted_entries(self.target(), ty.bytes(), data.len())?;
        // Bytes are looked up within each half of a register.
        let (name, lane) = if ty.bytes() == 1 {
            ("llvm.x86.avx2.pshuf.b", Type::U8)
        } else {
            ("llvm.x86.avx2.permd", Type::U32)
        };
        let (b, register) = (self.b, lane.with_lanes(32 / lane.bytes() as u16));
        let (function, positions) = (b.intrinsic(name, &[]), b.cast(self.whole_index(offset, index), lane));
        let bits = |entry: usize| data.get(entry.min(data.len() - 1)).to_bits(ty) as i64;
        let look_up = |positions: Value<'ctx>| {
            let in_part = |first: usize| {
                let entries = b.by_lane(register, |lane| bits(first + lane as usize % per_register));
                Value { raw: b.call(function, &[entries.raw, positions.raw]), ty: register }
            };
            (per_register..data.len()).step_by(per_register).fold(in_part(0), |earlier, first| {
                let is_earlier = b.compare(Op::Lt, positions, b.int(register, first as i64));
                b.select(is_earlier, earlier, in_part(first))
            })
        };
        let starts = (0..ty.lanes.into()).step_by(register.lanes.into());
        let parts =
            starts.map(|start| look_up(b.freeze(b.window(positions, start, register.lanes)))).collect_vec();
        Some(b.reinterpret(b.cast(b.window(b.concat(&parts), 0, ty.lanes), ty.with_kind(Kind::UInt)), ty))
    }
}
