//! Tells which outputs a caller could have written over an input.

use itertools::izip;

use super::{BufferInfo, FuncInfo, Region, SHORT, Span, include};

/// Whether some input is like the output at `position`, and each pixel of the output reads that pixel of it alone.
/// A histogram or a sum over all of it does not count, since that may be finished before the first store.
pub fn may_be_in_place(funcs: &[FuncInfo], buffers: &[BufferInfo], position: usize) -> bool {
    let output = &buffers[position];
    let mut regions: Vec<Option<Region>> = vec![None; buffers.len()];
    // Off the borders, and off the diagonal, where a transpose would pass for a copy.
    let inside = |(dim, span): (usize, &Span)| {
        let at = f64::from(span.min) + f64::from(span.extent()) / (dim + 3) as f64;
        Span::new(at, at, span.certainty)
    };
    let pixel: Region = output.region.iter().enumerate().map(inside).collect();
    regions[position] = Some(pixel.clone());
    for (id, info) in funcs.iter().enumerate().skip(position) {
        let is_summary = !info.func.is_pointwise() || info.func.args.len() < output.region.len();
        let Some(region) = regions[id].take().filter(|_| id == position || !is_summary) else { continue };
        for stage in &info.stages {
            let vars = stage.ranges(&region);
            for read in &stage.body.reads {
                include(&mut regions[read.buffer.position()], read.required(&vars));
            }
        }
    }
    let types = funcs[position].func.types();
    let is_alike = |input: &BufferInfo| {
        !input.is_table
            && input.region.len() == output.region.len()
            && types.iter().any(|ty| ty.bytes() == input.bytes)
    };
    let is_one_pixel = |input: &BufferInfo, read: &Region| {
        let mut dims = izip!(read, &pixel, &input.region);
        dims.all(|(read, own, all)| (read.min, read.max) == (own.min, own.max) || all.extent() <= SHORT)
    };
    let mut inputs = buffers.iter().zip(&regions).skip(funcs.len());
    inputs.any(|(input, read)| is_alike(input) && read.as_ref().is_some_and(|read| is_one_pixel(input, read)))
}
