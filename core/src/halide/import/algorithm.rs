//! Reads what is computed: inputs, tables, definitions, outputs and requirements.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::flat::Table;
use super::{ImportError, Reader, Result, halves};
use crate::halide::names::stem;
use crate::ir::{Buffer, Expr, Field, Intrinsic, Name, Op, Range};
use crate::pipeline::{self, Definition, Func, Input, Output, Param, Pipeline, RVar, Requirement};

/// As many as a field's number can tell apart.
const MAX_DIMENSIONS: i32 = 255;

const ASSERTION: u8 = 2;

impl Reader {
    pub(super) fn pipeline(&mut self, root: Table, funcs: &[Table]) -> Result<Pipeline> {
        let outputs = root.texts(1)?;
        // An output's buffer is listed too, where an expression mentions its size.
        let mut own_buffers = FxHashSet::default();
        for func in funcs {
            if outputs.contains(&func.text(0)?) {
                own_buffers.extend(func.texts(10)?);
            }
        }
        for parameter in root.tables(6)? {
            if !own_buffers.contains(parameter.text(3)?) {
                self.external_parameter(parameter)?;
            }
        }
        for buffer in root.tables(7)? {
            self.embedded_buffer(buffer)?;
        }
        self.name_funcs(funcs, &outputs)?;
        self.requires = Some(Default::default());
        for &func in funcs {
            self.func(func, funcs)?;
        }
        let (requires, marked) = (self.requires.take().unwrap_or_default(), self.parts.funcs.clone());
        self.parts.funcs.values_mut().for_each(|func| *func = Arc::new(requires.unmarked_func(func)));
        for name in outputs {
            let index = self.funcs.get_index_of(&Name::from(name));
            self.output(root, funcs[index.ok_or_else(|| ImportError::damaged("an output is missing"))?])?;
        }
        self.requirements(root)?;
        let pipeline = self.checked()?;
        let hoisted = requires.hoisted(&pipeline, &marked);
        if hoisted.contains(&None) {
            self.place = "the pipeline".into();
            self.ignore("a `require` that only some points may reach");
        }
        let before = self.parts.requirements.len();
        self.parts.requirements.extend(hoisted.into_iter().flatten());
        if self.parts.requirements.len() == before { Ok(pipeline) } else { self.checked() }
    }

    fn checked(&self) -> Result<Pipeline> {
        Pipeline::new(self.parts.clone()).map_err(|error| match error.stage {
            Some((func, _)) => ImportError::Invalid(format!("in Func `{}`: {error}", func.escape_debug())),
            None => ImportError::Invalid(error.to_string()),
        })
    }

    fn external_parameter(&mut self, table: Table) -> Result<()> {
        let name = Name::from(table.text(3)?);
        self.enter("the parameter", &name);
        let ty = match self.ty(table.table(1)?) {
            // A pointer is of use to extern code alone.
            Err(ImportError::Unsupported { .. }) if self.stand_ins.is_some() && !table.flag(0)? => {
                return Ok(());
            }
            ty => ty?,
        };
        if !table.flag(0)? {
            self.parts.params.push(Param { name, ty: halves::computed_as(ty), default: None });
            return Ok(());
        }
        let count = table.number::<i32>(2)?;
        if !(0..=MAX_DIMENSIONS).contains(&count) {
            return Err(self.unsupported(format_args!("{count} dimensions")));
        }
        // Halide's own names, which its wrappers of the input have as their variables.
        let dims = (0..count).map(|dim| format!("_{dim}").into()).collect();
        self.parts.inputs.push(Input { name, element: ty, dims, estimate: None, is_constant: false });
        self.buffers.insert(name, name);
        Ok(())
    }

    fn embedded_buffer(&mut self, table: Table) -> Result<()> {
        let name = Name::from(table.text(1)?);
        self.enter("the buffer", &name);
        let (element, bytes) = (self.ty(table.table(2)?)?.as_bits(), table.bytes(5)?);
        let range = |dim: Table| Ok(Range { min: dim.number(0)?, extent: dim.number(1)? });
        let shape: Vec<Range> = table.tables(4)?.into_iter().map(range).try_collect::<_, _, ImportError>()?;
        let size =
            shape.iter().try_fold(element.bytes(), |n, range| n.checked_mul(range.extent.try_into().ok()?));
        if size != Some(bytes.len()) {
            return Err(ImportError::damaged("a buffer's data does not fit its shape"));
        }
        let mut data = Buffer::new(element, &shape).map_err(ImportError::damaged)?;
        copy_dense(bytes, &table.tables(4)?, &mut data)?;
        self.parts.tables.push(pipeline::Table { name, data: Arc::new(data) });
        Ok(())
    }

    /// Halide lets a Func share a name with a buffer or a parameter; here it takes a number.
    fn name_funcs(&mut self, funcs: &[Table], outputs: &[&str]) -> Result<()> {
        let (inputs, params) = (self.parts.inputs.iter(), self.parts.params.iter());
        let others = inputs.map(|input| input.name).chain(params.map(|param| param.name));
        let others: FxHashSet<Name> =
            others.chain(self.parts.tables.iter().map(|table| table.name)).collect();
        for &func in funcs {
            let name = Name::from(func.text(0)?);
            let is_output = outputs.contains(&name.as_str());
            let input = self.input_behind(func)?.filter(|_| !is_output);
            self.input_funcs.extend(input.map(|input| (name, input)));
            let is_inline = func.table(6)?.table(1)?.text(2)?.is_empty();
            let ours = match input {
                Some(input) if is_inline => input,
                _ if others.contains(&name) => format!("{name}$0").into(),
                _ => name,
            };
            if self.funcs.insert(name, ours).is_some() {
                return Err(ImportError::Invalid(format!("two Funcs are called `{}`", name.escape_debug())));
            }
            if is_output {
                self.buffers.extend(func.texts(10)?.into_iter().map(|buffer| (buffer.into(), ours)));
            }
        }
        Ok(())
    }

    /// The input that `func` stands in for, if it is the Func that Halide makes for each one.
    fn input_behind(&self, func: Table) -> Result<Option<Name>> {
        if !func.text(0)?.contains("_im") || !func.text(12)?.is_empty() || !func.tables(8)?.is_empty() {
            return Ok(None);
        }
        let (name, copied) = (func.text(0)?, super::wrappers::copied_by(func)?);
        let input = copied.and_then(|copied| self.parts.input(copied.into())).map(|input| input.name);
        Ok(input.filter(|input| stem(name) == stem(&format!("{input}_im"))))
    }

    fn func(&mut self, table: Table, funcs: &[Table]) -> Result<()> {
        let name = self.funcs[&Name::from(table.text(0)?)];
        if self.parts.input(name).is_some() {
            return Ok(());
        }
        self.enter("Func", &name);
        let func = if table.text(12)?.is_empty() {
            let args = table.texts(5)?.into_iter().map(Name::from).collect();
            let stages = definitions(table)?.into_iter().map(|stage| self.definition(stage)).try_collect()?;
            Func { name, args, stages }
        } else {
            self.opaque_stage(name, table, funcs)?
        };
        self.parts.funcs.insert(name, Arc::new(func));
        Ok(())
    }

    fn definition(&mut self, table: Table) -> Result<Definition> {
        let mut domain = Vec::new();
        for rvar in table.table(7)?.tables(0)? {
            domain.push(RVar {
                name: rvar.text(0)?.into(),
                min: self.index(rvar, 1)?,
                extent: self.index(rvar, 3)?,
            });
        }
        let predicate = self.optional_expr(table, 1)?.filter(|predicate| predicate.as_bool() != Some(true));
        let predicate = predicate.as_ref().map(without_promises);
        Ok(Definition { site: self.exprs(table, 5)?, values: self.exprs(table, 3)?, domain, predicate })
    }

    fn output(&mut self, root: Table, table: Table) -> Result<()> {
        let (func, args) = (self.funcs[&Name::from(table.text(0)?)], table.texts(5)?);
        self.enter("Func", &func);
        let mut dims = vec![OutputDim::default(); args.len()];
        let buffers = table.texts(10)?;
        for parameter in root.tables(5)? {
            if buffers.contains(&parameter.text(4)?) {
                for (dim, constraint) in dims.iter_mut().zip(parameter.tables(6)?) {
                    dim.constrain(self.optional_index(constraint, 0)?, self.optional_index(constraint, 2)?);
                    dim.estimate(self.optional_index(constraint, 6)?, self.optional_index(constraint, 8)?);
                }
            }
        }
        // A bound must cover the output, and the output must hold what is computed: they are equal.
        for (slot, record) in [(4, OutputDim::constrain as fn(&mut _, _, _)), (5, OutputDim::estimate)] {
            for bound in table.table(6)?.tables(slot)? {
                let var = bound.text(0)?;
                if let Some(dim) = args.iter().position(|&arg| arg == var) {
                    record(&mut dims[dim], self.optional_index(bound, 1)?, self.optional_index(bound, 3)?);
                }
            }
        }
        for (dim, OutputDim { constraints, .. }) in dims.iter().enumerate() {
            for (field, value) in constraints {
                let message = format!("the {} of dimension {dim} of `{func}` must be {value}", field.name());
                let condition = Expr::field(func, *field, dim).equals(value);
                self.parts.requirements.push(Requirement { condition, message });
            }
        }
        let extents = dims.iter().map(|dim| self.default_extent(dim)).collect();
        let estimate = dims.iter().map(|dim| dim.estimate).collect();
        self.parts.outputs.push(Output { func, extents, estimate });
        Ok(())
    }

    /// The extent that a constraint gives in terms of inputs and parameters.
    fn default_extent(&self, dim: &OutputDim) -> Option<Expr> {
        let is_output =
            |e: &Expr| matches!(e.op(), Op::Field(buffer, ..) if self.parts.input(buffer).is_none());
        let found =
            dim.constraints.iter().find(|(field, value)| *field == Field::Extent && !value.any(is_output));
        found.map(|(_, value)| value.clone())
    }

    fn requirements(&mut self, root: Table) -> Result<()> {
        self.place = "a requirement".into();
        for (tag, assertion) in root.unions(2)? {
            let (ASSERTION, Some(condition), Some(error)) = (tag, assertion.union(0)?, assertion.union(2)?)
            else {
                return Err(ImportError::damaged("a requirement is not an assertion"));
            };
            let requirement = self.requirement(condition, error)?;
            self.parts.requirements.push(requirement);
        }
        Ok(())
    }
}

/// The pure definition of a Func, then its updates.
pub fn definitions(func: Table) -> Result<Vec<Table>> {
    Ok([func.table(7)?].into_iter().chain(func.tables(8)?).collect())
}

/// `rfactor` leaves promises in a predicate that hold only where the predicate does. Believed, they
/// would make it true everywhere. Those in coordinates become clamps, so that reads stay in range.
fn without_promises(predicate: &Expr) -> Expr {
    let replace = |e: &Expr, is_clamped: bool| {
        e.transform(|e| match e.view() {
            (Op::Intrinsic(Intrinsic::PromiseClamped), [value, low, high]) => {
                let is_well_typed = value.ty() == low.ty() && value.ty() == high.ty();
                if is_clamped && is_well_typed { value.clamp(low, high) } else { value.clone() }
            }
            _ => e,
        })
    };
    let reads_clamped =
        predicate.transform(|e| if matches!(e.op(), Op::Call(..)) { replace(&e, true) } else { e });
    replace(&reads_clamped, false)
}

/// `bytes` has no gaps, but keeps the order that the strides give the dimensions.
fn copy_dense(bytes: &[u8], dims: &[Table], data: &mut Buffer) -> Result<()> {
    let declared: Vec<i32> = dims.iter().map(|dim| dim.number(2)).try_collect()?;
    let (mut strides, mut next) = (vec![0; dims.len()], 1_usize);
    for dim in (0..dims.len()).sorted_by_key(|&dim| declared[dim].unsigned_abs()) {
        strides[dim] = next;
        next = next.saturating_mul(data.shape()[dim].extent as usize);
    }
    let walked = data.shape().iter().map(|range| range.extent as usize).zip(strides);
    let walked = walked.filter(|&(extent, _)| extent > 1).collect_vec();
    let size = data.element().bytes();
    for (offset, element) in data.bytes_mut().chunks_exact_mut(size).enumerate() {
        let (source, _) = walked.iter().fold((0, offset), |(source, rest), (extent, stride)| {
            (source + rest % extent * stride, rest / extent)
        });
        element.copy_from_slice(&bytes[source * size..][..size]);
    }
    Ok(())
}

/// What the file says of one dimension of an output.
#[derive(Clone, Default)]
struct OutputDim {
    constraints: Vec<(Field, Expr)>,
    estimate: Option<Range>,
}

impl OutputDim {
    fn constrain(&mut self, min: Option<Expr>, extent: Option<Expr>) {
        for (field, value) in [(Field::Min, min), (Field::Extent, extent)] {
            let constraint = value.map(|value| (field, value));
            self.constraints.extend(constraint.filter(|constraint| !self.constraints.contains(constraint)));
        }
    }

    fn estimate(&mut self, min: Option<Expr>, extent: Option<Expr>) {
        let number = |e: Option<Expr>| i32::try_from(e?.evaluate(|_| None)?.to_i128()).ok();
        if let (Some(min), Some(extent)) = (number(min), number(extent)) {
            self.estimate = Some(Range { min, extent });
        }
    }
}
