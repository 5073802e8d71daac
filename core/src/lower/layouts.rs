//! Adds the branch for buffers that are laid out otherwise than the schedule expects.

use super::state::Names;
use super::{LowerError, Lowering, lower_part};
use crate::ir::Stmt;
use crate::schedule::Plan;

/// All the code so far has taken the layout for granted.
pub(super) fn add_general_branch(lowering: &mut Lowering) -> Result<(), LowerError> {
    let Some(plan) = lowering.general_plan.take() else { return Ok(()) };
    let condition = lowering.plan.layout_condition();
    // Neither branch sees the other's names, and both must give the outputs the same ones.
    let mut part =
        Lowering::new(&Plan { layout: Default::default(), ..plan }, lowering.options, Names::default());
    part.marks_stages = lowering.marks_stages;
    lower_part(&mut part)?;
    lowering.module.registers.extend(part.module.registers);
    lowering.module.stages.extend(part.module.stages);
    lowering.module.body =
        vec![Stmt::If { condition, then: lowering.take_body(), otherwise: part.module.body }];
    Ok(())
}
