//! Which of a buffer's dimensions is which axis of a picture or a sound.
//!
//! Labels decide, and then pinned extents. An estimate never does: it can only make a guess doubtful.

use std::fmt;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use loopwright_core::ir::{Expr, Field, Name, Range, Type};
use loopwright_core::pipeline::{Input, Pipeline};

/// The axes of a file, as positions in a [`Point`](super::grid::Point). A sound runs along `X`.
pub const CHANNEL: usize = 0;
pub const X: usize = 1;
pub const Y: usize = 2;
pub const PAGE: usize = 3;

const CHANNEL_LABELS: [&str; 9] =
    ["c", "ch", "chan", "channel", "channels", "band", "color", "colour", "rgb"];
const X_LABELS: [&str; 5] = ["x", "col", "column", "w", "width"];
const Y_LABELS: [&str; 4] = ["y", "row", "h", "height"];
const PAGE_LABELS: [&str; 5] = ["z", "t", "page", "frame", "slice"];

/// The file's axis for each dimension of a buffer.
pub type Layout = Vec<usize>;

/// What a pipeline says of an input or an output.
#[derive(Clone, Debug)]
pub struct Declared {
    pub element: Type,
    pub dims: Vec<Dim>,
}

#[derive(Clone, Copy, Debug)]
pub struct Dim {
    pub label: Name,
    pub pinned: Option<i32>,
    /// The estimate of an input, or the extent of an output.
    pub likely: Option<i32>,
}

impl Dim {
    fn is_one_of(&self, labels: &[&str]) -> bool {
        labels.iter().any(|label| self.label.eq_ignore_ascii_case(label))
    }

    fn is_spatial(&self) -> bool {
        self.is_one_of(&X_LABELS) || self.is_one_of(&Y_LABELS)
    }

    pub fn is_called_channel(&self) -> bool {
        self.is_one_of(&CHANNEL_LABELS)
    }

    pub fn is_called_page(&self) -> bool {
        self.is_one_of(&PAGE_LABELS)
    }
}

/// Whether a picture may have this many channels.
pub fn is_few(extent: Option<i32>) -> bool {
    matches!(extent, Some(1..=4))
}

impl Declared {
    pub fn input(pipeline: &Pipeline, input: &Input) -> Declared {
        Declared::new(pipeline, input.name, input.element, &input.dims, input.estimate.as_ref())
    }

    pub fn new(
        pipeline: &Pipeline,
        buffer: Name,
        element: Type,
        labels: &[Name],
        likely: Option<&Vec<Range>>,
    ) -> Declared {
        let pinned = pipeline.pinned_fields();
        let dim = |(dim, &label): (usize, &Name)| Dim {
            label,
            pinned: pinned
                .get(&Expr::field(buffer, Field::Extent, dim))
                .and_then(Expr::as_int)
                .map(|extent| extent as i32),
            likely: likely.map(|shape| shape[dim].extent),
        };
        Declared { element, dims: labels.iter().enumerate().map(dim).collect() }
    }

    /// `is_stack` says whether the third dimension, where there are just three, counts pages and not channels.
    pub fn picture_layout(&self, is_stack: impl Fn(&Dim) -> bool) -> Result<Layout> {
        let (mut layout, mut left) = (vec![CHANNEL; self.dims.len()], (0..self.dims.len()).collect_vec());
        if left.len() > 2 {
            let channel = left.remove(self.channel_dim(2)?);
            if left.len() == 2 && is_stack(&self.dims[channel]) {
                layout[channel] = PAGE;
            }
        }
        if left.len() > 2 {
            let page = left.iter().positions(|&dim| !self.dims[dim].is_spatial()).next_back();
            layout[left.remove(page.unwrap_or(2))] = PAGE;
        }
        [layout[left[0]], layout[left[1]]] = if self.has_y_before_x() { [Y, X] } else { [X, Y] };
        Ok(layout)
    }

    pub fn sound_layout(&self) -> Result<Layout> {
        Ok(match self.dims.len() {
            1 => vec![X],
            _ if self.channel_dim(1)? == 0 => vec![CHANNEL, X],
            _ => vec![X, CHANNEL],
        })
    }

    pub fn expects_many_channels(&self) -> bool {
        self.dims.iter().any(|dim| dim.is_called_channel() && dim.likely.is_some() && !is_few(dim.likely))
    }

    pub fn has_y_before_x(&self) -> bool {
        let position = |labels| self.dims.iter().position(|dim| dim.is_one_of(labels));
        position(&Y_LABELS).zip(position(&X_LABELS)).is_some_and(|(y, x)| y < x)
    }

    /// Says what was assumed, if nothing tells which dimension has the channels.
    pub fn doubt(&self, usual: usize) -> Option<String> {
        let dim = self.dims.get(usual).filter(|dim| self.candidates().len() > 1 && !is_few(dim.likely))?;
        Some(format!("nothing says which of {self} has the channels, so `{}` does\n{NAME_IT}", dim.label))
    }

    /// The dimensions that may have the channels, by the strongest evidence that there is.
    fn candidates(&self) -> Vec<usize> {
        let evidence: [fn(&Dim) -> bool; 3] =
            [Dim::is_called_channel, |dim| !dim.is_spatial() && is_few(dim.pinned), |dim| !dim.is_spatial()];
        let found = evidence.into_iter().map(|test| self.dims.iter().positions(test).collect_vec());
        found.into_iter().find(|dims| !dims.is_empty()).unwrap_or_default()
    }

    /// `usual` is its place in a planar buffer.
    fn channel_dim(&self, usual: usize) -> Result<usize> {
        let candidates = self.candidates();
        let dims = || candidates.iter().map(|&dim| &self.dims[dim]);
        match candidates[..] {
            [] => return Ok(usual),
            [only] => return Ok(only),
            _ => {}
        }
        let is_plain = self.dims.len() == usual + 1 && candidates.contains(&usual);
        if !is_plain || dims().any(|dim| dim.is_called_channel() || is_few(dim.pinned)) {
            bail!("the axes are ambiguous: several of {self} could have the channels\n{NAME_IT}");
        }
        ensure!(
            is_few(self.dims[usual].likely) || !dims().any(|dim| is_few(dim.likely)),
            "the axes are ambiguous: the sizes of {self} suggest interleaved channels, but no label does\n{NAME_IT}"
        );
        Ok(usual)
    }

    pub fn dim_of(&self, layout: &Layout, axis: usize) -> Option<&Dim> {
        layout.iter().position(|&it| it == axis).map(|dim| &self.dims[dim])
    }
}

const NAME_IT: &str =
    "  help: call that dimension `c`, as in `[x, y, c]` or `[c, x, y]`, or pin its extent alone";

impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`[{}]`", self.dims.iter().map(|dim| dim.label).format(", "))
    }
}
