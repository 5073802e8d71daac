//! Steps that programs on photographs and video frames have: layouts, fixed point and geometry.

use itertools::{Itertools, iproduct};
use loopwright_core::ir::Type;
use rand::Rng;

use super::stencils::{can_shrink, combine, each_way};
use super::tensor::{Role, Tensor, VARS, cast, plus, shift};
use super::writer::Writer;

/// Makes interleaved channels planar, or the reverse.
pub(super) fn relayout(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (mut order, last) = ((0..a.dims.len()).collect_vec(), a.dims.len() - 1);
    match writer.dim(a, Role::Channels)? {
        0 => order.rotate_left(1),
        dim if dim == last => order.rotate_right(1),
        _ => return None,
    }
    let moved = a.with_dims(order.iter().map(|&dim| a.dims[dim].clone()).collect());
    let coordinates = order.into_iter().zip(VARS.map(String::from)).collect_vec();
    Some(writer.define("laid", &moved, &a.at(&coordinates)))
}

/// Reverses one dimension, which may be that of the channels.
pub(super) fn reverse(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dim = writer.rng.random_range(0..a.dims.len());
    Some(writer.define("reversed", a, &a.at(&[(dim, format!("{} - 1 - {}", a.dims[dim].text, VARS[dim]))])))
}

/// A gain or a filter in fixed point, which rounds and saturates.
pub(super) fn fixed_point(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dim = writer.dim(a, Role::Space).filter(|_| !a.ty.is_float())?;
    let weights: &[i32] =
        writer.pick(&[&[75], &[-9, 82, -9], &[21, 43], &[-4, 36, 36, -4], &[2, -10, 40, 40, -10, 2]]);
    let wide = if a.top <= 255 && writer.chance(0.7) { Type::I16 } else { Type::I32 };
    let tap = |(weight, offset)| format!("{weight} * {}", cast(wide, a.ty, &a.at(&[shift(dim, offset)])));
    let sum = weights.iter().zip((1 - weights.len() as i32) / 2..).map(tap).join(" + ");
    Some(writer.define("fixed", a, &cast(a.ty, wide, &format!("clamp(({sum} + 32) >> 6, 0, {})", a.top))))
}

/// The median of a square or of a cross.
pub(super) fn rank(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple()?;
    let is_square = writer.chance(0.6);
    let offsets = iproduct!(-1..=1, -1..=1).filter(|(j, i)| is_square || i * j == 0);
    let taps = offsets.map(|(j, i)| a.at(&[shift(x, i), shift(y, j)])).join(", ");
    Some(writer.define("rank", a, &format!("median([{taps}])")))
}

/// Combines with a new input of half the resolution, as a frame's chroma has.
pub(super) fn subsampled(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let mut half = a.dims.clone();
    let dims = Some(a.dims_of(Role::Space)).filter(|_| can_shrink(a, 2))?;
    dims.iter().for_each(|&dim| half[dim] = a.dims[dim].shrunk(2));
    let b = writer.image(if a.ty.is_float() { a.ty } else { Type::U8 }, half);
    let value = b.at(&dims.into_iter().map(|dim| (dim, format!("{} / 2", VARS[dim]))).collect_vec());
    Some(combine(writer, a, &value, &b.with_dims(a.dims.clone())))
}

/// A rotation by an angle that is a parameter, with linear interpolation.
pub(super) fn rotate(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple()?;
    let (slope, floats) = (writer.func_name("slope"), a.in_floats());
    // Each is exact as a float, so that no schedule rounds a coordinate another way.
    let value = writer.pick(&[0.03125, 0.125, 0.25]);
    writer.line(format!("param {slope}: f32 = {value}"));
    let [u, v] = [(x, '-', y), (y, '+', x)]
        .map(|(own, sign, other)| format!("(f32({}) {sign} {slope} * f32({}))", VARS[own], VARS[other]));
    let whole = |place: &str, k| plus(&format!("i32(floor{place})"), k);
    let blend =
        |[near, far]: [String; 2], at: &str| format!("lerp({near}, {far}, {}({at} - floor{at}))", floats.ty);
    let row = |j| blend([0, 1].map(|i| a.to_float(&a.at(&[(x, whole(&u, i)), (y, whole(&v, j))]))), &u);
    Some(writer.define("turned", &floats, &blend([0, 1].map(row), &v)))
}

/// A resize by a wide kernel, whose weights are a Func of the place and the tap.
pub(super) fn resize(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let ((over, under), taps) = (writer.pick(&[(3, 4), (5, 4), (7, 4), (9, 4)]), writer.pick(&[3, 4, 6]));
    can_shrink(a, 3).then(|| {
        let (step, weight, ty) = (writer.func_name("step"), writer.func_name("weight"), a.in_floats().ty);
        writer.line(format!("param {step}: f32 = {}", f64::from(over) / f64::from(under)));
        let distance = format!("(floor(f32(x) * {step}) + f32(y) - f32(x) * {step}) / {taps}.0");
        writer.line(format!("{weight}(x, y) = {ty}(cos({distance}) / {taps}.0)"));
        each_way(writer, a, |writer, a, dim| {
            let (var, mut resized) = (VARS[dim], a.in_floats());
            resized.dims[dim] = a.dims[dim].scaled(under, over);
            let tap = a.to_float(&a.at(&[(dim, format!("i32(floor(f32({var}) * {step})) + k"))]));
            writer.define("resized", &resized, &format!("sum(k in 0..{taps}, {weight}({var}, k) * {tap})"))
        })
    })
}
