//! Plots as SVG. No user's text goes into one: the page has the legend.

use std::ops::Range;

use anyhow::Result;
use itertools::{Itertools, MinMaxResult};
use plotters::coord::combinators::WithKeyPoints;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use crate::commands::show_seconds;

const SIZE: (u32, u32) = (520, 340);

/// Okabe and Ito's, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// The number of a log, and points from it.
pub type Series = (usize, Vec<(f64, f64)>);

pub fn colour(log: usize) -> RGBColor {
    COLOURS[log % COLOURS.len()]
}

/// Times that fall in steps as something is `spent`.
pub fn descent(spent: &str, series: &[Series]) -> Result<String> {
    let points = || series.iter().flat_map(|(_, points)| points);
    let end = points().map(|point| point.0).fold(1.0, f64::max);
    let axes = [(spent, (|count| format!("{count}")) as Label), ("best time", show_seconds)];
    draw(0.0..end * 1.02, around(points().map(|point| point.1)), axes, |chart| {
        for (log, points) in series {
            let steps = points.iter().tuple_windows().flat_map(|(from, to)| [*from, (to.0, from.1), *to]);
            chart.draw_series(LineSeries::new(steps, colour(*log).stroke_width(2)))?;
            chart.draw_series(points.last().map(|&last| Circle::new(last, 3, colour(*log).filled())))?;
        }
        Ok(())
    })
}

/// Pairs of a measured and a predicted time.
pub fn scatter(series: &[Series]) -> Result<String> {
    let range = around(series.iter().flat_map(|(_, points)| points).flat_map(|point| [point.0, point.1]));
    let axes = [("measured", show_seconds as Label), ("predicted", show_seconds)];
    draw(time_axis(range.clone()), range.clone(), axes, |chart| {
        chart.draw_series(LineSeries::new(
            [(range.start, range.start), (range.end, range.end)],
            BLACK.mix(0.4),
        ))?;
        for (log, points) in series {
            chart.draw_series(
                points.iter().map(|&point| Circle::new(point, 2, colour(*log).mix(0.5).filled())),
            )?;
        }
        Ok(())
    })
}

type Label = fn(f64) -> String;
type Chart<'a, 'b, X> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<X, TimeAxis>>;
type TimeAxis = WithKeyPoints<LogCoord<f64>>;

fn draw<X>(
    x: X,
    y: Range<f64>,
    [(x_name, x_label), (y_name, y_label)]: [(&str, Label); 2],
    marks: impl FnOnce(&mut Chart<X::CoordDescType>) -> Result<()>,
) -> Result<String>
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let mut builder = ChartBuilder::on(&area);
        builder.margin(10).margin_right(30).x_label_area_size(42).y_label_area_size(82);
        let mut chart = builder.build_cartesian_2d(x, time_axis(y))?;
        (chart.configure_mesh().x_desc(x_name).y_desc(y_name).label_style(("sans-serif", 15)))
            .x_label_formatter(&|x| x_label(*x))
            .y_label_formatter(&|y| y_label(*y))
            .x_labels(7)
            .bold_line_style(BLACK.mix(0.1))
            .light_line_style(TRANSPARENT)
            .draw()?;
        marks(&mut chart)?;
        area.present()?;
    }
    Ok(svg)
}

/// A range for a logarithmic axis, wide enough to have labels.
fn around(times: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) = match times.minmax() {
        MinMaxResult::NoElements => (1e-3, 1e-3),
        MinMaxResult::OneElement(only) => (only, only),
        MinMaxResult::MinMax(low, high) => (low, high),
    };
    low / 1.15..(high * 1.1).max(low * 1.6)
}

/// The library's own logarithmic axis has no labels unless it spans a power of ten.
fn time_axis(range: Range<f64>) -> TimeAxis {
    let ticks = |digits: &[f64]| {
        let all = (-9..6).cartesian_product(digits).map(|(power, digit)| digit * 10_f64.powi(power));
        all.filter(|tick| range.contains(tick)).collect_vec()
    };
    let choices = [&[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0][..], &[1.0, 2.0, 5.0], &[1.0]];
    let chosen = choices.into_iter().map(ticks).find_or_last(|ticks| ticks.len() <= 8);
    range.log_scale().with_key_points(chosen.unwrap_or_default())
}
