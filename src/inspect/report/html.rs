//! The pieces of a report, as HTML and SVG. Every name passes through [`escape`].

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::RgbImage;

use super::distribution::Bins;
use crate::dataset::{Graph, PerTask};
use crate::error::Result;
use crate::task::draw::lettering::rounded;
use crate::task::draw::{self, Legend, Scale, ScaleShape};

/// The area of a histogram between its axes. `style.css` scales it to the page.
const PLOT_WIDTH: f64 = 280.0;
const PLOT_HEIGHT: f64 = 110.0;
/// One for each split that is compared.
pub(super) const SERIES_COLORS: [[u8; 3]; 8] = [
    [51, 122, 204],
    [230, 126, 20],
    [0, 158, 115],
    [204, 100, 167],
    [86, 190, 233],
    [196, 60, 50],
    [180, 165, 20],
    [140, 140, 140],
];

const BOX_WIDTH: usize = 230;
const BOX_HEIGHT: usize = 30;
/// The longest name that fits in a box of the graph.
const BOX_LETTERS: usize = 27;
const COLUMN_WIDTH: usize = 290;
const ROW_HEIGHT: usize = 42;

/// Text that stays text, in an element or a quoted attribute.
pub(super) fn escape(text: &str) -> Cow<'_, str> {
    html_escape::encode_quoted_attribute(text)
}

/// Five significant digits, with no zeros at the end.
pub(super) fn number(value: f64) -> String {
    if value.is_nan() {
        return "–".to_owned();
    }
    let rounded: f64 = format!("{value:.4e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 | 1e-4..1e7 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// A part of a whole in percent. Only none is 0%, and only all is 100%.
pub(super) fn percent(part: u64, whole: u64) -> String {
    let percent = 100.0 * part as f64 / whole as f64;
    match percent {
        _ if whole == 0 => "–".to_owned(),
        _ if part == 0 || part == whole => format!("{percent:.0}%"),
        ..0.01 => "&lt;0.01%".to_owned(),
        99.99.. => "&gt;99.99%".to_owned(),
        _ => format!("{percent:.2}%"),
    }
}

/// A table whose titles are plain text and whose cells are HTML already.
pub(super) fn table(
    class: &str,
    head: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut html = format!("<div class=wide><table class={class}><tr>");
    for title in head {
        html += &format!("<th>{}</th>", escape(title));
    }
    html += "</tr>\n";
    for cells in rows {
        html += &format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    }
    html + "</table></div>\n"
}

fn css_color([red, green, blue]: [u8; 3]) -> String {
    format!("rgb({red},{green},{blue})")
}

/// A square of colour and a name.
pub(super) fn swatch(color: [u8; 3], name: &str) -> String {
    let (color, name) = (css_color(color), escape(name));
    format!("<span class=swatch><i style='background:{color}'></i>{name}</span>")
}

/// A horizontal bar that fills `share` of its track.
pub(super) fn bar(share: f64, color: [u8; 3]) -> String {
    let style = format!(
        "width:{:.2}%;background:{}",
        100.0 * share,
        css_color(color)
    );
    format!("<div class=track><div style='{style}'></div></div>")
}

/// Histograms over the same bins in one chart, each with its colour. `quantity` names the x axis.
pub(super) fn histograms(quantity: &str, bins: &Bins, series: &[([u8; 3], Vec<f64>)]) -> String {
    let shares = series.iter().flat_map(|(_, shares)| shares);
    let tallest = 100.0 * shares.copied().fold(0.0, f64::max);
    let y_step = round_step(tallest / 3.0);
    // The margin keeps a bar that is at a line but for rounding from adding another line.
    let y_steps = (tallest / y_step - 1e-9).ceil();
    let x_of = |position: f64| PLOT_WIDTH * position / bins.count as f64;
    let height_of = |percent: f64| PLOT_HEIGHT * percent / (y_steps * y_step);

    let mut svg = String::new();
    for percent in (0..=y_steps as u32).map(|line| f64::from(line) * y_step) {
        let y = PLOT_HEIGHT - height_of(percent);
        svg += &format!(
            "<path class=grid d='M0 {y:.1}H{PLOT_WIDTH}'/><text class=y x=-5 y={:.1}>{}%</text>",
            y + 4.0,
            rounded(percent, y_step)
        );
    }
    for (color, shares) in series {
        let mut path = format!("M0 {PLOT_HEIGHT}");
        for (bin, &share) in shares.iter().enumerate() {
            // A bin with anything in it stays visible, since rare values are the ones to look for.
            let least = if share > 0.0 { 1.5 } else { 0.0 };
            let y = PLOT_HEIGHT - height_of(100.0 * share).max(least);
            path += &format!("V{y:.1}H{:.1}", x_of(bin as f64 + 1.0));
        }
        let color = css_color(*color);
        svg += &format!("<path class=series style='color:{color}' d='{path}V{PLOT_HEIGHT}'/>");
    }
    svg += &format!("<path class=axis d='M0 0V{PLOT_HEIGHT}H{PLOT_WIDTH}'/>");
    for (value, text) in x_ticks(bins) {
        let x = x_of(bins.position(value));
        svg += &format!(
            "<path class=axis d='M{x:.1} {PLOT_HEIGHT}v4'/>\
             <text x={x:.1} y={}>{text}</text>",
            PLOT_HEIGHT + 17.0
        );
    }
    format!(
        "<figure><svg viewBox='-56 -10 {} {}'>{svg}\
         <text transform='translate(-44 {}) rotate(-90)'>share of values</text></svg>\
         <figcaption>{}</figcaption></figure>\n",
        PLOT_WIDTH + 80.0,
        PLOT_HEIGHT + 32.0,
        PLOT_HEIGHT / 2.0,
        escape(quantity)
    )
}

/// The round values within the bins, of which there are at most seven, and their text.
fn x_ticks(bins: &Bins) -> Vec<(f64, String)> {
    let [low, high] = bins.range;
    if low == high {
        return vec![(low, number(low))];
    }
    let finest = if bins.are_discrete { 1.0 } else { 0.0 };
    let ticks_of = |parts: u32| -> Vec<(f64, String)> {
        let step = round_step((high - low) / f64::from(parts)).max(finest);
        let values = (0..=parts).map(|tick| ((low / step).ceil() + f64::from(tick)) * step);
        let within = values.filter(|&value| value <= high + step / 1000.0);
        within.map(|value| (value, rounded(value, step))).collect()
    };
    let ticks = ticks_of(6);
    let are_crowded = ticks.len() > 4 && ticks.iter().any(|(_, text)| text.len() > 6);
    if are_crowded { ticks_of(3) } else { ticks }
}

/// The first of …, 0.5, 1, 2, 5, 10, … that is not below `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

fn embedded(image: &RgbImage, attributes: &str) -> Result<String> {
    let png = STANDARD.encode(draw::encode_png(image)?);
    Ok(format!(
        "<img {attributes} src='data:image/png;base64,{png}'>"
    ))
}

/// A picture, scaled to fit a square of `side` pixels, between its name and its scale.
pub(super) fn figure(
    name: &str,
    image: RgbImage,
    scale: Option<Scale>,
    side: u32,
) -> Result<String> {
    let mut html = format!("<figure><figcaption>{}</figcaption>", escape(name));
    html += &embedded(&draw::fit_to_square(image, side, scale.is_some()), "alt=''")?;
    if let Some(scale) = scale {
        let colors = embedded(&scale.colors, "alt=scale")?;
        let [low, _, high] = scale.numbers(["≤ ", "≥ "]);
        html += &match scale.shape {
            ScaleShape::Bar => {
                format!("<div class=bar>{colors}<span>{low}</span><span>{high}</span></div>")
            }
            ScaleShape::Wheel => {
                format!("<div class=wheel>{colors}<span>{high}<br>at the rim</span></div>")
            }
        };
    }
    Ok(html + "</figure>")
}

pub(super) fn legend(legend: &Legend) -> String {
    let mut html = format!("<p class=key><b>{}</b>", escape(&legend.title));
    html.extend(legend.entries.iter().map(|it| swatch(it.color, &it.text)));
    html + "</p>\n"
}

/// Where a task's box is in the graph.
#[derive(Clone, Copy, Default)]
struct GridCell {
    column: usize,
    row: usize,
}

// One pixel is left free above and to the left, for the box's outline.
impl GridCell {
    fn left(self) -> usize {
        self.column * COLUMN_WIDTH + 1
    }

    fn top(self) -> usize {
        self.row * ROW_HEIGHT + 1
    }
}

/// Each task as a box, to the right of those that it is derived from.
pub(super) fn graph(graph: &Graph) -> String {
    let cells = lay_out(graph);
    let mut shapes = String::new();
    let mut width = 0;
    let mut height = 0;
    for (task, &cell) in cells.entries() {
        for &input in &graph.dependencies[task] {
            shapes += &arrow(cells[input], cell);
        }
        shapes += &named_box(cell, graph.tasks[task].name());
        width = width.max((cell.column + 1) * COLUMN_WIDTH);
        height = height.max((cell.row + 1) * ROW_HEIGHT);
    }
    format!("<div class=wide><svg class=graph width={width} height={height}>{shapes}</svg></div>\n")
}

/// The cell of each task: the first free one in the column after those of all its inputs.
fn lay_out(graph: &Graph) -> PerTask<GridCell> {
    let mut cells = graph.tasks.map(|_| GridCell::default());
    let mut rows_in_column = vec![0; graph.tasks.len()];
    for &task in &graph.order {
        let inputs = graph.dependencies[task].iter();
        let after_inputs = inputs.map(|&input| cells[input].column + 1);
        let column = after_inputs.max().unwrap_or(0);
        let row = rows_in_column[column];
        cells[task] = GridCell { column, row };
        rows_in_column[column] += 1;
    }
    cells
}

/// A curve from the right edge of one box to the left edge of another, with a tip.
fn arrow(from: GridCell, to: GridCell) -> String {
    let from_x = from.left() + BOX_WIDTH;
    let from_y = from.top() + BOX_HEIGHT / 2;
    let to_x = to.left();
    let to_y = to.top() + BOX_HEIGHT / 2;
    let bend_x = to_x - (COLUMN_WIDTH - BOX_WIDTH) / 2;
    let curve = format!("M{from_x} {from_y}C{bend_x} {from_y} {bend_x} {to_y} {to_x} {to_y}");
    let tip = "l-7 -4m7 4l-7 4";
    format!("<path d='{curve}{tip}'/>")
}

fn named_box(cell: GridCell, name: &str) -> String {
    let label: String = if name.chars().count() > BOX_LETTERS {
        name.chars().take(BOX_LETTERS - 1).chain(['…']).collect()
    } else {
        name.to_owned()
    };
    let x = cell.left();
    let y = cell.top();
    format!(
        "<rect x={x} y={y} width={BOX_WIDTH} height={BOX_HEIGHT} rx=6 /><text x={} y={}>{}</text>",
        x + 10,
        y + 20,
        escape(&label)
    )
}
