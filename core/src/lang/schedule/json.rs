//! A schedule as plain data, for programs in other languages. `docs/schedules.md` has the format.

use serde_json::{Value, json};

use crate::ir::{Expr, Name};
use crate::lang::print_expr;
use crate::pipeline::Pipeline;
use crate::pipeline::filter::{Grouping, Piece};
use crate::schedule::{
    Chain, ComputeWith, Directive, FilterRewrite, Level, Plan, Prefetch, Schedule, ScheduleError, Split,
    folded, tagged_loops,
};

/// Changes when a reader of the previous version would misunderstand the data.
const VERSION: u32 = 1;

impl Schedule {
    /// [`Schedule::to_json`] and, if `pipeline` has filters, the tags of their pieces.
    pub fn to_json_for(&self, pipeline: &Pipeline) -> Result<Value, ScheduleError> {
        let (mut data, plan) = (self.to_json(), self.apply(pipeline)?);
        let (_, filters) = self.expand_filters(pipeline, false)?;
        let pieces =
            filters.iter().flat_map(|it| it.pieces.iter().map(|own| piece(it.filter.name, own, &plan)));
        if !filters.is_empty() {
            data["pieces"] = pieces.collect();
        }
        Ok(data)
    }

    pub fn to_json(&self) -> Value {
        let chain = |Chain { func, directives }: &Chain| json!({ "func": func, "directives": directives.iter().map(directive).collect::<Value>() });
        json!({ "version": VERSION, "chains": self.chains.iter().map(chain).collect::<Value>() })
    }
}

fn piece(filter: Name, Piece { func, tags, .. }: &Piece, plan: &Plan) -> Value {
    let stages = plan.funcs[&func.name].stages.iter().enumerate().map(|(stage, plan)| {
        let loops = tagged_loops(tags, func, stage, &plan.splits)
            .into_iter()
            .map(|(tag, var)| (tag.to_string(), json!(var)));
        let splits = plan.splits.iter().filter_map(|split| match split {
            Split::Split { old, inner, .. } => Some(json!({ "var": inner, "from": old })),
            _ => None,
        });
        json!({ "loops": Value::Object(loops.collect()), "splits": splits.collect::<Value>() })
    });
    let [producer, consumer] = [0, 1].map(|end| tags.between.map(|ends| ends[end]));
    json!({
        "func": func.name,
        "filter": filter,
        "category": tags.category.name(),
        "producer": producer,
        "consumer": consumer,
        "stages": stages.collect::<Value>(),
    })
}

fn directive(directive: &Directive) -> Value {
    let mut object = json!({ "directive": directive.name() });
    if let (Value::Object(object), Value::Object(fields)) = (&mut object, fields(directive)) {
        object.extend(fields);
    }
    object
}

fn fields(directive: &Directive) -> Value {
    match directive {
        Directive::Update(index) => json!({ "index": index }),
        Directive::Specialize(condition) => json!({ "condition": expr(condition) }),
        Directive::SpecializeLayout(extents) => json!({ "extents": extents }),
        Directive::SpecializeFail(message) => json!({ "message": message }),
        Directive::In { consumers, name } | Directive::CloneIn { consumers, name } => {
            json!({ "consumers": consumers, "name": name })
        }
        Directive::Rfactor { preserved, name } => {
            let pairs = preserved.iter().map(|(rvar, var)| json!({ "rvar": rvar, "var": var }));
            json!({ "preserved": pairs.collect::<Value>(), "name": name })
        }
        Directive::Stages(categories) => {
            json!({ "categories": categories.iter().map(|it| it.name()).collect::<Value>() })
        }
        Directive::Filter(FilterRewrite::Tile(widths)) => {
            json!({ "tiles": widths.iter().map(|(var, width)| json!({ "var": var, "width": width })).collect::<Value>() })
        }
        Directive::Filter(FilterRewrite::Cascade(Grouping::Dimension)) => json!({ "groups": "dimension" }),
        Directive::Filter(FilterRewrite::Cascade(Grouping::Direction)) => json!({ "groups": "direction" }),
        Directive::Filter(FilterRewrite::Cascade(Grouping::Listed(groups))) => json!({ "groups": groups }),
        Directive::Split { old, outer, inner, factor, tail } => {
            json!({ "old": old, "outer": outer, "inner": inner, "factor": expr(factor), "tail": tail.name() })
        }
        Directive::Tile { old, outer, inner, factors, tail } => {
            let factors: Value = factors.iter().map(expr).collect();
            json!({ "old": old, "outer": outer, "inner": inner, "factors": factors, "tail": tail.name() })
        }
        Directive::Fuse { inner, outer, fused } => json!({ "inner": inner, "outer": outer, "fused": fused }),
        Directive::Rename { old, new } => json!({ "old": old, "new": new }),
        Directive::Reorder(vars) | Directive::ReorderStorage(vars) => json!({ "vars": vars }),
        Directive::Mark { var, split: None, .. } | Directive::Partition { var, .. } => json!({ "var": var }),
        Directive::Mark { var, split: Some((factor, tail)), .. } => {
            json!({ "var": var, "factor": expr(factor), "tail": tail.name() })
        }
        Directive::Atomic { trusted } => json!({ "trusted": trusted }),
        Directive::AllowRaceConditions | Directive::StreamStores | Directive::Filter(_) => json!({}),
        Directive::ComputeWith(ComputeWith { func, stage, var, alignments }) => {
            let alignments = alignments.iter().map(|(var, how)| json!({ "var": var, "alignment": how }));
            json!({ "func": func, "stage": stage, "var": var, "alignments": alignments.collect::<Value>() })
        }
        Directive::Prefetch(Prefetch { source, at, from, offset }) => {
            json!({ "source": source, "at": at, "from": from, "offset": expr(offset) })
        }
        Directive::Compute(level) | Directive::Store(level) | Directive::HoistStorage(level) => match level {
            Level::At { func, stage, var } => json!({ "func": func, "stage": stage, "var": var }),
            Level::Inline | Level::Root => json!({}),
        },
        Directive::StoreIn(memory) => json!({ "memory": memory }),
        Directive::FoldStorage { var, factor } => json!({ "var": var, "factor": expr(factor) }),
        Directive::AlignStorage { var, alignment } => json!({ "var": var, "alignment": expr(alignment) }),
        Directive::SplitStorage { var, width } => json!({ "var": var, "width": expr(width) }),
        Directive::BoundStorage { var, extent } | Directive::BoundExtent { var, extent } => {
            json!({ "var": var, "extent": expr(extent) })
        }
        Directive::Bound { var, min, extent } => {
            json!({ "var": var, "min": expr(min), "extent": expr(extent) })
        }
        Directive::AlignBounds { var, modulus, remainder } => {
            json!({ "var": var, "modulus": expr(modulus), "remainder": expr(remainder) })
        }
        Directive::AlignExtent { var, modulus } => json!({ "var": var, "modulus": expr(modulus) }),
    }
}

fn expr(e: &Expr) -> Value {
    let constant = folded(e);
    let value = constant.as_bool().map(Value::from).or_else(|| constant.as_i64().map(Value::from));
    value.unwrap_or_else(|| print_expr(e).into())
}
