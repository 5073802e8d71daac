//! Non-temporal stores, which go to memory without first reading the lines that they replace.

use super::builder::{Address, Value, built};
use super::emitter::Emitter;
use crate::ir::{Op, Type};
use crate::policy::STREAMED_BYTES;

impl<'ctx> Emitter<'_, 'ctx> {
    /// Stores a dense vector of whole pieces. Only aligned ones can be streamed.
    pub fn stream(&mut self, first: Address<'ctx>, value: Value<'ctx>) {
        let (b, lanes) = (self.b, STREAMED_BYTES / value.ty.bytes());
        let location = built(b.llvm.build_ptr_to_int(first.pointer, b.context.i32_type(), ""));
        let skew =
            b.and(Value { raw: location.into(), ty: Type::U32 }, b.int(Type::U32, STREAMED_BYTES as i64 - 1));
        b.fork(b.compare(Op::Eq, skew, b.int(Type::U32, 0)), |is_aligned| {
            if !is_aligned {
                return b.store(first, value);
            }
            for start in (0..value.ty.lanes.into()).step_by(lanes) {
                let address = b.advance_by(first, value.ty, start as i64);
                let store = b.store_raw(address, b.window(value, start, lanes as u16).raw, STREAMED_BYTES);
                b.annotate(store, "nontemporal", b.context.metadata_node(&[b.int(Type::I32, 1).raw.into()]));
            }
        });
    }

    /// Such stores are not ordered with others, so this comes before all that hands work to another thread.
    pub fn fence(&self) {
        if !self.unit.streamed.is_empty() {
            self.b.perform(self.b.intrinsic("llvm.x86.sse.sfence", &[]), &[]);
        }
    }
}
