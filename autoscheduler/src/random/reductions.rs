//! Steps that have update definitions.

use itertools::Itertools;
use loopwright_core::ir::Type;
use rand::seq::IndexedRandom;

use super::stencils::{can_shrink, interpolate};
use super::tensor::{Extent, Role, Tensor, VARS, cast};
use super::writer::Writer;

/// A multiply-add in a register tile costs so little that a stage may have this many times the usual work.
const DENSE_WORK: f64 = 8.0;

/// Defines a Func of type `ty` and of the given shape, which sums `term` over `domain`.
fn sum(writer: &mut Writer, ty: Type, dims: &[Extent], term: &str, domain: &str) -> Tensor {
    let total = writer.helper("sum", &Tensor::new(String::new(), ty, dims.to_vec()), &format!("{ty}(0)"));
    writer.line(format!("{} += {term} over {domain}", total.here()));
    total
}

/// Defines a Func shaped like `like`, with the greatest of zero and `term` over `domain`.
fn greatest(writer: &mut Writer, like: &Tensor, term: &str, domain: &str) -> Tensor {
    let most = writer.helper("most", like, &format!("{}(0)", like.ty));
    writer.line(format!("{0} = max({0}, {term}) over {domain}", most.here()));
    most
}

/// The mean or the greatest of the `count` values that `term` takes over `domain`.
fn mean_or_greatest(writer: &mut Writer, like: &Tensor, term: &str, domain: &str, count: i32) -> Tensor {
    if writer.chance(0.4) {
        return greatest(writer, like, term, domain);
    }
    let wide = like.wide(count);
    let total = sum(writer, wide, &like.dims, &cast(wide, like.ty, term), domain);
    writer.define("mean", like, &like.divide(wide, &total.here(), count))
}

/// A filter over a line or a square, perhaps with weights from an input, per channel if there are any.
pub(super) fn window(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dims = if writer.chance(0.5) { a.dims_of(Role::Space) } else { vec![writer.dim(a, Role::Space)?] };
    let radius: i32 = writer.pick(if dims.len() == 1 { &[2, 3, 5, 7, 12] } else { &[1, 1, 1, 2, 3] });
    let rvars = &["r", "s"][..dims.len()];
    let domain = rvars.iter().map(|r| format!("{r} in 0..{}", 2 * radius + 1)).join(", ");
    let moved = dims.iter().zip(rvars).map(|(&dim, r)| (dim, format!("{} + {r} - {radius}", VARS[dim])));
    let (tap, count) = (a.at(&moved.collect_vec()), (2 * radius + 1).pow(dims.len() as u32));
    if writer.chance(0.4) {
        return Some(mean_or_greatest(writer, a, &tap, &domain, count));
    }
    let channels = a.dims_of(Role::Channels).into_iter().map(|dim| VARS[dim]);
    let weight_at = channels.chain(rvars.iter().copied()).collect_vec();
    Some(dot(writer, a, &tap, &weight_at, &a.dims, &domain, count))
}

/// A filter over a square whose weights depend on the data, and are a Func with the offset for two more dimensions.
pub(super) fn weighted_window(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (floats, size) = (a.in_floats(), writer.pick(&[3, 3, 5]));
    if a.dims_of(Role::Space) != [0, 1] || a.dims.len() > 2 {
        return None;
    }
    let moved =
        |i: &str, j: &str| a.to_float(&a.at(&[(0, format!("x + {i} - 1")), (1, format!("y + {j} - 1"))]));
    let offsets = vec![Extent::fixed(size, Role::Batch); 2];
    let difference = format!("({} - {})", a.to_float(&a.here()), moved("z", "w"));
    let closeness = match writer.chance(0.5) {
        true => format!("exp(-abs{difference})"),
        false => format!("max(1.0 - {difference} * {difference}, 0.1)"),
    };
    let weights = writer.helper("weight", &floats.with_dims([a.dims.clone(), offsets].concat()), &closeness);
    let term = format!("{}(x, y, r, s) * {}", weights.name, moved("r", "s"));
    let total = sum(writer, floats.ty, &a.dims, &term, &format!("r in 0..{size}, s in 0..{size}"));
    Some(writer.define("mean", &floats, &floats.divide(floats.ty, &total.here(), size * size)))
}

pub(super) fn pool(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (stride, size) = writer.pick(&[(2, 2), (2, 2), (2, 3), (4, 4), (8, 8)]);
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple().filter(|_| can_shrink(a, stride))?;
    let mut pooled = a.clone();
    (pooled.dims[x], pooled.dims[y]) = (a.dims[x].shrunk(stride), a.dims[y].shrunk(stride));
    let tap = a.at(&[(x, format!("{stride} * {} + r", VARS[x])), (y, format!("{stride} * {} + s", VARS[y]))]);
    Some(mean_or_greatest(writer, &pooled, &tap, &format!("r in 0..{size}, s in 0..{size}"), size * size))
}

/// Sums `count` products of `tap`, one of `a`'s values, and a new input, then brings them back in range.
fn dot(
    writer: &mut Writer,
    a: &Tensor,
    tap: &str,
    weight_at: &[&str],
    dims: &[Extent],
    domain: &str,
    count: i32,
) -> Tensor {
    let like = if a.ty == Type::U8 { a.clone() } else { a.in_floats() }.with_dims(dims.to_vec());
    let is_signed = like.ty == Type::U8 && writer.chance(0.6);
    let weights = writer.input(if is_signed { Type::I8 } else { like.ty }, weight_at.len());
    let weight = format!("{weights}({})", weight_at.join(", "));
    let value = if is_signed {
        let total = sum(writer, Type::I32, dims, &format!("i32({tap}) * i32({weight})"), domain);
        format!("u8(clamp({} / {}, 0, {}))", total.here(), count * 4, a.top)
    } else if like.ty == Type::U8 {
        let total = sum(writer, Type::U32, dims, &format!("u32({tap}) * u32({weight})"), domain);
        format!("u8(min({} / {}, {}))", total.here(), count * 128, a.top)
    } else {
        let total = sum(writer, like.ty, dims, &format!("{} * {weight}", a.to_float(tap)), domain);
        format!("max({} * {:.9} - 0.1, 0.0) + 0.1", total.here(), 2.0 / f64::from(count))
    };
    writer.define("scaled", &like, &value)
}

/// A new length for the dimension `dim`, such that `taps` passes over the old one fit the stage's work.
fn new_extent(writer: &mut Writer, a: &Tensor, dim: usize, taps: i32) -> Option<Extent> {
    let affordable = DENSE_WORK * writer.work_per_stage / (a.elements() * f64::from(taps));
    let lengths = [8, 16, 24, 32, 48, 64, 100, 128, 256, 384, 512, 1000, 1024].into_iter();
    let old = &a.dims[dim];
    let lengths =
        lengths.filter(|&length| f64::from(length) <= affordable.max(8.0) && length <= 4 * old.estimate);
    let longest = lengths.tail(3).collect_vec();
    let length = *longest.choose(&mut writer.rng)?;
    Some(match old.role {
        Role::Space => writer.size_param(&format!("length{}", writer.stages()), length),
        role => Extent::fixed(length, role),
    })
}

/// A matrix product along one dimension, with either layout of the other operand.
pub(super) fn contract(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dim = writer.dim(a, Role::Channels).or_else(|| writer.dim(a, Role::Space))?;
    let mut dims = a.dims.clone();
    dims[dim] = new_extent(writer, a, dim, 1)?;
    let weight_at = if writer.chance(0.7) == (dim == 0) { [VARS[dim], "k"] } else { ["k", VARS[dim]] };
    let Extent { text, estimate, .. } = &a.dims[dim];
    Some(dot(
        writer,
        a,
        &a.at(&[(dim, "k".into())]),
        &weight_at,
        &dims,
        &format!("k in 0..{text}"),
        *estimate,
    ))
}

/// A convolution layer, which mixes all channels.
pub(super) fn convolve(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (c, (x, y)) = (writer.dim(a, Role::Channels)?, a.dims_of(Role::Space).into_iter().collect_tuple()?);
    let (size, stride) = writer.pick(&[(3, 1), (3, 1), (3, 1), (5, 1), (3, 2), (5, 2)]);
    let mut dims = a.dims.clone();
    dims[c] = new_extent(writer, a, c, size * size)?;
    let scale = if stride > 1 && can_shrink(a, stride) {
        (dims[x], dims[y]) = (dims[x].shrunk(stride), dims[y].shrunk(stride));
        format!("{stride} * ")
    } else {
        String::new()
    };
    let moved = |dim: usize, rvar| (dim, format!("{scale}{} + {rvar}", VARS[dim]));
    let tap = a.at(&[(c, "k".into()), moved(x, "r"), moved(y, "s")]);
    let weight_at =
        writer.pick(&[[VARS[c], "r", "s", "k"], [VARS[c], "k", "r", "s"], ["r", "s", "k", VARS[c]]]);
    let mut domain =
        [format!("k in 0..{}", a.dims[c].text), format!("r in 0..{size}"), format!("s in 0..{size}")];
    domain.rotate_left(writer.pick(&[0, 1]));
    let domain = domain.join(", ");
    Some(dot(writer, a, &tap, &weight_at, &dims, &domain, a.dims[c].estimate * size * size))
}

/// Reduces along one dimension, and compares each element with the result, as a softmax does.
pub(super) fn normalize(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dim = writer.pick(&(0..a.dims.len()).collect_vec());
    let mut rest = a.in_floats();
    let Extent { text, estimate, .. } = rest.dims.remove(dim);
    let after = (dim + 1..a.dims.len()).map(|later| (later, VARS[later - 1].into()));
    let term = a.to_float(&a.at(&after.chain([(dim, "k".into())]).collect_vec()));
    let term = if writer.chance(0.3) { format!("{term} * {term}") } else { term };
    let summary = mean_or_greatest(writer, &rest, &term, &format!("k in 0..{text}"), estimate);
    let summary =
        summary.at(&(dim..rest.dims.len()).map(|later| (later, VARS[later + 1].into())).collect_vec());
    let v = a.to_float(&a.here());
    let value = match writer.chance(0.5) {
        true => format!("exp(min({v} - {summary}, 0.0))"),
        false => format!("({v} + 0.2) / (abs({summary}) + 0.9)"),
    };
    Some(writer.define("normal", &a.in_floats(), &value))
}

/// A recursive filter along one dimension, forwards and perhaps back again.
pub(super) fn scan(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let dim = writer.dim(a, Role::Space)?;
    let (scanned, extent) = (writer.helper("scan", a, &a.here()), &a.dims[dim].text);
    let forwards = ["r".to_owned(), "r - 1".to_owned()];
    let backwards = [format!("{extent} - 1 - r"), format!("{extent} - r")];
    for places in [forwards, backwards].into_iter().take(writer.pick(&[1, 2])) {
        let [here, before] = places.map(|place| scanned.at(&[(dim, place)]));
        writer.line(format!("{here} = {} over r in 1..{extent}", a.mean(&[(1, here.clone()), (3, before)])));
    }
    Some(scanned)
}

/// A declared low-pass filter, whose poles are at one half, along one or two dimensions.
pub(super) fn filter(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (mut dims, floats) = (a.dims_of(Role::Space), a.in_floats());
    if writer.chance(0.3) {
        dims = vec![writer.dim(a, Role::Space)?];
    }
    let source = writer.helper("samples", &floats, &a.to_float(&a.here()));
    let weights = writer.pick(&["0.5, 0.5", "0.25, 1.0, -0.25", "0.125, 1.5, -0.75, 0.125"]);
    let directions = &["causal", "anticausal"][..writer.pick(&[1, 2])];
    let ranges = dims.iter().map(|&dim| format!("{} in 0..{}", VARS[dim], a.dims[dim].text));
    let scans = dims.iter().cartesian_product(directions);
    let scans = scans.map(|(&dim, direction)| format!("{direction}({}, {weights})", VARS[dim]));
    let (name, border) = (writer.func_name("filtered"), writer.pick(&["zero", "clamped"]));
    writer.line(format!(
        "{name} = recursive_filter({}, {}, {border})",
        source.name,
        ranges.chain(scans).join(", ")
    ));
    Some(Tensor { name, ..floats })
}

/// Histogram equalization: a scatter, a prefix sum and a lookup.
pub(super) fn histogram(writer: &mut Writer, a: &Tensor) -> Option<Tensor> {
    let (x, y) = a.dims_of(Role::Space).into_iter().collect_tuple()?;
    let (counts, below) = (writer.func_name("counts"), writer.func_name("below"));
    let last = writer.pick(&[63, 255, 255]);
    let bin = |value: &str| match a.ty.is_float() {
        // An odd scale keeps round values off the edges of bins, where rounding would move them all.
        true => format!("clamp(i32(clamp({value}, 0.0, 1.0) * {last}.7319), 0, {last})"),
        false => format!("clamp(i32({value}) / {}, 0, {last})", (a.top + 1) / (last + 1)),
    };
    let first_plane = (0..a.dims.len()).map(|dim| (dim, "0".to_owned()));
    let sample = a.at(&[(x, "r".into()), (y, "s".into())].into_iter().chain(first_plane).collect_vec());
    let (width, height) = (&a.dims[x].text, &a.dims[y].text);
    writer.line(format!("{counts}(x) = 0"));
    writer.line(format!("{counts}({}) += 1 over r in 0..{width}, s in 0..{height}", bin(&sample)));
    let ty = a.in_floats().ty;
    writer.line(format!("{below}(x) = {ty}({counts}(x)) / {ty}({width} * {height})"));
    writer.line(format!("{below}(r) += {below}(r - 1) over r in 1..={last}"));
    // A narrow histogram makes a steep curve, which would magnify rounding if it counted for much.
    let value = match a.ty.is_float() {
        true => format!("0.98 * {0} + 0.02 * {1}", a.here(), interpolate(&below, last, ty, &a.here())),
        false => format!("{below}({})", bin(&a.here())),
    };
    Some(writer.define("equal", &a.in_floats(), &value))
}
