//! Steps that are made of pure definitions.

use itertools::{Itertools, iproduct};
use loopwright_core::ir::Type;
use rand::Rng;

use super::tensor::{Role, Tensor, VARS, cast, plus, shift};
use super::writer::Writer;

/// No dimension is halved below this.
const SMALLEST: i32 = 8;

pub(super) fn pointwise(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (v, top) = (a.here(), a.top);
    let value = match (a.ty.is_float(), writer.rng.random_range(0..8)) {
        (true, 0) => format!("max({v} - 0.1, 0.0) + 0.1"),
        (true, 1) => format!("sqrt(abs({v}) + 0.25) * 0.9"),
        (true, 2) => format!("exp(-abs({v}))"),
        (true, 3) => format!("1.0 / (1.0 + {v} * {v})"),
        (true, 4) => format!("log(abs({v}) + 1.2)"),
        (true, 5) => format!("0.1 + {v} * (0.6 + {v} * (0.3 - 0.1 * min(abs({v}), 2.0)))"),
        (true, 6) => format!("pow(abs({v}) + 0.1, 0.8)"),
        (true, _) => format!("1.0 - clamp({v}, 0.02, 0.98) * 0.9"),
        (false, 0 | 1) => format!("{top} - {v}"),
        (false, 2 | 3) => format!("clamp({v}, {}, {})", top / 16, top - top / 16),
        (false, 4 | 5) => format!("select({v} < {}, {v} * 2, {v})", top / 2),
        (false, _) => format!("{}(u32({v}) * u32({v}) / {top})", a.ty),
    };
    Some(writer.define("point", a, &value))
}

/// Integers widen or become floats, and floats stay floats.
pub(super) fn convert(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let v = a.here();
    let (ty, top, value) =
        match writer.pick(&[Type::F32, Type::F32, Type::U8, Type::U16, Type::I16, Type::I32]) {
            _ if a.ty.is_float() => return None,
            Type::F32 => (Type::F32, 1, a.to_float(&v)),
            ty if ty == a.ty => return None,
            ty if ty.holds(a.top.into()) => (ty, a.top, cast(ty, a.ty, &v)),
            ty => (ty, a.top >> 8, format!("{ty}({v} / 256)")),
        };
    Some(writer.define("convert", &Tensor { ty, top, ..a.clone() }, &value))
}

/// Combines with an earlier tensor, which may lack the outer dimensions, or with a new input.
pub(super) fn join(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let fits = |b: &Tensor| b.name != a.name && (b.dims.starts_with(&a.dims) || a.dims.starts_with(&b.dims));
    let b = match writer.earlier(fits) {
        Some(b) if writer.chance(0.9) => b,
        _ if [Type::U8, Type::U16, Type::F32, Type::F64].contains(&a.ty) => {
            writer.image(a.ty, a.dims.clone())
        }
        _ => return None,
    };
    Some(combine(writer, a, &b.here(), &b))
}

/// Two or three filters of one tensor, combined.
pub(super) fn fork(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let mut joined = stencil(writer, a)?;
    for _ in 0..writer.pick(&[1, 1, 2]) {
        let branch = writer.pick(&[stencil, separable, pointwise])(writer, a)?;
        joined = combine(writer, &joined, &branch.here(), &branch);
    }
    Some(joined)
}

/// A pointwise function of `a` and of `v`, which is one of `b`'s values.
pub(super) fn combine(writer: &mut Writer, a: &Tensor, v: &str, b: &Tensor) -> Tensor {
    let dims = if b.dims.len() > a.dims.len() && b.dims.starts_with(&a.dims) { &b.dims } else { &a.dims };
    if a.ty.is_float() || b.ty.is_float() {
        let like = a.in_floats().with_dims(dims.clone());
        let (u, v) = (a.to_float(&a.here()), cast(like.ty, b.in_floats().ty, &b.to_float(v)));
        let value = match writer.rng.random_range(0..5) {
            0 => format!("0.5 + 0.5 * ({u} - {v})"),
            1 => format!("0.3 + 0.7 * {u} * min({v}, 1.0)"),
            2 => format!("max({u}, {v})"),
            3 => format!("({u} + 0.5) / (abs({v}) + 1.5)"),
            _ => format!("0.6 * {u} + 0.4 * {v}"),
        };
        return writer.define("join", &like, &value);
    }
    let like = if a.top >= b.top { a } else { b }.with_dims(dims.clone());
    let (u, v) = (cast(like.ty, a.ty, &a.here()), cast(like.ty, b.ty, v));
    let value = match writer.rng.random_range(0..4) {
        0 => format!("max({u}, {v}) - min({u}, {v}) / 2"),
        1 => format!("select({u} < {v}, {v} - {u}, {u})"),
        _ => like.mean(&[(writer.pick(&[1, 3]), u), (1, v)]),
    };
    writer.define("join", &like, &value)
}

/// A box, a cross or a line of taps, written out.
pub(super) fn stencil(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple()?;
    let radius = writer.pick(&[1, 1, 1, 2]);
    let keeps: fn(i32, i32) -> bool =
        writer.pick(&[|_, _| true, |_, _| true, |i, j| i * j == 0, |i, _| i == 0, |_, j| j == 0]);
    let offsets = iproduct!(-radius..=radius, -radius..=radius).filter(|&(j, i)| keeps(i, j));
    let taps = offsets.map(|(j, i)| a.at(&[shift(x, i), shift(y, j)])).collect_vec();
    let value = if writer.chance(0.15) {
        let extreme = writer.pick(&["min", "max"]);
        taps.into_iter().reduce(|all, tap| format!("{extreme}({all}, {tap})"))?
    } else {
        weighted(writer, a, taps)
    };
    Some(writer.define("stencil", a, &value))
}

fn weighted(writer: &mut Writer, a: &Tensor, taps: Vec<String>) -> String {
    let heaviest = writer.pick(&[1, 4, 9]);
    a.mean(&taps.into_iter().map(|tap| (writer.rng.random_range(1..=heaviest), tap)).collect_vec())
}

/// Applies `pass` along each spatial dimension, in either order.
pub(super) fn each_way(
    writer: &mut Writer,
    a: &Tensor,
    mut pass: impl FnMut(&mut Writer, &Tensor, usize) -> Tensor,
) -> Tensor {
    let mut dims = a.dims_of(Role::Space);
    if writer.chance(0.5) {
        dims.reverse();
    }
    dims.into_iter().fold(a.clone(), |a, dim| pass(writer, &a, dim))
}

pub(super) fn separable(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let radius = writer.pick(&[1, 1, 2, 2, 3, 4]);
    Some(each_way(writer, a, |writer, a, dim| {
        let value =
            weighted(writer, a, (-radius..=radius).map(|offset| a.at(&[shift(dim, offset)])).collect());
        writer.define("blur", a, &value)
    }))
}

pub(super) fn can_shrink(a: &Tensor, factor: i32) -> bool {
    a.dims.iter().all(|dim| dim.role != Role::Space || dim.estimate >= factor * SMALLEST)
}

pub(super) fn downsample(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let weights: &[i32] = writer.pick(&[&[1, 1], &[1, 2, 1], &[1, 3, 3, 1], &[1, 4, 6, 4, 1]]);
    can_shrink(a, 2).then(|| {
        each_way(writer, a, |writer, a, dim| {
            let tap = |offset| a.at(&[(dim, plus(&format!("2 * {}", VARS[dim]), offset))]);
            let first = (1 - weights.len() as i32) / 2;
            let mut half = a.clone();
            half.dims[dim] = a.dims[dim].shrunk(2);
            writer.define(
                "down",
                &half,
                &a.mean(&weights.iter().copied().zip((first..).map(tap)).collect_vec()),
            )
        })
    })
}

pub(super) fn upsample(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    (a.elements() * 10.0 < writer.work_per_stage).then(|| enlarge(writer, a))
}

fn enlarge(writer: &mut Writer, a: &Tensor) -> Tensor {
    let style = writer.rng.random_range(0..3);
    each_way(writer, a, |writer, a, dim| {
        let v = VARS[dim];
        let (near, next) = (a.at(&[(dim, format!("{v} / 2"))]), a.at(&[(dim, format!("({v} + 1) / 2"))]));
        let value = match style {
            0 => a.mean(&[(1, near), (1, next)]),
            1 => a.mean(&[(3, near), (1, a.at(&[(dim, format!("{v} / 2 - 1 + 2 * ({v} % 2)"))]))]),
            _ => format!("select({v} % 2 == 0, {near}, {})", a.mean(&[(1, near.clone()), (1, next)])),
        };
        let mut double = a.clone();
        double.dims[dim] = a.dims[dim].doubled();
        writer.define("up", &double, &value)
    })
}

/// Goes down some levels and back up, mixing in each level on the way.
pub(super) fn pyramid(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let room = super::MOST_STAGES.saturating_sub(writer.stages() + 2) / 5;
    let mut levels = vec![a.clone()];
    for _ in 0..writer.pick(&[1, 2, 2, 3, 4, 6]).min(room) {
        levels.extend(downsample(writer, levels.last()?));
    }
    levels.into_iter().rev().reduce(|coarse, fine| {
        let up = enlarge(writer, &coarse);
        combine(writer, &fine, &up.here(), &up)
    })
}

pub(super) fn transpose(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple()?;
    let mut flipped = a.clone();
    flipped.dims.swap(x, y);
    Some(writer.define("flip", &flipped, &a.at(&[(x, VARS[y].into()), (y, VARS[x].into())])))
}

/// Moves each element a little, by an amount that depends on its place.
pub(super) fn warp(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple()?;
    let (along, by) = writer.pick(&[(x, y), (y, x)]);
    let moved = format!("{} + {} * 7 % 5", VARS[along], VARS[by]);
    Some(writer.define("warp", a, &a.at(&[(along, moved)])))
}

/// A linear resize by a ratio that is a parameter.
pub(super) fn resample(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    // Each is exact as a float, so that no schedule rounds a coordinate another way.
    let (over, under) = writer.pick(&[(3, 4), (7, 8), (5, 4), (7, 4), (5, 2)]);
    let step = writer.func_name("step");
    can_shrink(a, 3).then(|| {
        writer.line(format!("param {step}: f32 = {}", f64::from(over) / f64::from(under)));
        each_way(writer, a, |writer, a, dim| {
            let (place, mut resized) = (format!("(f32({}) * {step})", VARS[dim]), a.in_floats());
            let [near, far] =
                [0, 1].map(|k| a.to_float(&a.at(&[(dim, plus(&format!("i32(floor{place})"), k))])));
            resized.dims[dim] = a.dims[dim].scaled(under, over);
            let value = format!("lerp({near}, {far}, {}({place} - floor{place}))", resized.ty);
            writer.define("resized", &resized, &value)
        })
    })
}

/// A tone curve that is computed once and read at data-dependent places.
pub(super) fn lookup(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (curve, last) = (writer.func_name("curve"), writer.pick(&[255, 1023, 4095]));
    let value = if a.ty.is_float() {
        writer.line(format!("{curve}(x) = pow({}(x) * {:.9} + 0.1, 0.7) * 0.9", a.ty, 1.0 / f64::from(last)));
        interpolate(&curve, last, a.ty, &a.here())
    } else {
        let last = last.min(a.top);
        writer.line(format!("{curve}(x) = {}(x * x / {last} * {} / {last})", a.ty, a.top));
        format!("{curve}(clamp(i32({}) / {}, 0, {last}))", a.here(), (a.top + 1) / (last + 1))
    };
    Some(writer.define("mapped", a, &value))
}

/// Reads the entries `0..=last` of a table at a float in `[0, 1]`, continuously.
pub(super) fn interpolate(table: &str, last: i32, ty: Type, value: &str) -> String {
    let place = format!("(clamp({value}, 0.0, 1.0) * {last}.0)");
    let index = format!("clamp(i32({place}), 0, {})", last - 1);
    format!("lerp({table}({index}), {table}({index} + 1), {place} - {ty}({index}))")
}

/// Turns colours to gray, or into other colours.
pub(super) fn mix_channels(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dim = writer.dim(a, Role::Channels)?;
    let planes = (0..a.dims[dim].estimate).map(|channel| a.at(&[(dim, channel.to_string())])).collect_vec();
    if writer.chance(0.5) {
        let mut gray = a.clone();
        gray.dims.remove(dim);
        let later = || (dim + 1..a.dims.len()).map(|later| (later, VARS[later - 1].to_owned()));
        let plane = |channel: usize| a.at(&later().chain([(dim, channel.to_string())]).collect_vec());
        let value = weighted(writer, a, (0..planes.len()).map(plane).collect());
        return Some(writer.define("gray", &gray, &value));
    }
    let mixes = planes.iter().map(|_| weighted(writer, a, planes.clone())).collect_vec();
    let choices = mixes.into_iter().enumerate().rev().reduce(|(_, others), (channel, mix)| {
        (channel, format!("select({} == {channel}, {mix}, {others})", VARS[dim]))
    });
    Some(writer.define("colour", a, &choices?.1))
}
