//! Steers optimized code around faults of LLVM's back end.

use inkwell::module::Module;
use inkwell::values::{AsValueRef, BasicValue, BasicValueEnum, InstructionValue, VectorValue};
use itertools::Itertools;
use llvm_sys::core::{LLVMGetAggregateElement, LLVMIsConstant, LLVMIsNull};

use super::builder::built;

/// Makes a scalar store of each masked store that has one lane on. LLVM 22 does so too on x86, but
/// if the value is a truncation it stores the whole of the wide element.
pub fn store_lone_lanes(module: &Module) {
    let context = module.get_context();
    let builder = context.create_builder();
    let intrinsics =
        module.get_functions().filter(|it| it.get_name().to_bytes().starts_with(b"llvm.masked.store."));
    let uses = intrinsics
        .flat_map(|it| std::iter::successors(it.as_global_value().get_first_use(), |at| at.get_next_use()));
    let calls = uses.filter_map(|at| InstructionValue::try_from(at.get_user()).ok()).collect_vec();
    for call in calls {
        let operands =
            [0, 1, 2].map(|position| call.get_operand(position).and_then(|operand| operand.value()));
        let [Some(BasicValueEnum::VectorValue(value)), Some(pointer), Some(mask)] = operands else {
            continue;
        };
        let Some(lane) = lone_lane(mask.into_vector_value()) else { continue };
        builder.position_before(&call);
        let lane = context.i64_type().const_int(lane.into(), false);
        let element = built(builder.build_extract_element(value, lane, ""));
        // SAFETY: this is the address that the masked store would have written.
        let address = built(unsafe {
            builder.build_gep(element.get_type(), pointer.into_pointer_value(), &[lane], "")
        });
        built(builder.build_store(address, element));
        call.erase_from_basic_block();
    }
}

fn lone_lane(mask: VectorValue) -> Option<u32> {
    let raw = mask.as_value_ref();
    // SAFETY: `raw` is a live value, and only a constant is asked for its lanes, which are checked for null.
    let is_on = |&lane: &u32| unsafe {
        let bit =
            if LLVMIsConstant(raw) != 0 { LLVMGetAggregateElement(raw, lane) } else { std::ptr::null_mut() };
        !bit.is_null() && LLVMIsNull(bit) == 0
    };
    (0..mask.get_type().get_size()).filter(is_on).exactly_one().ok()
}
