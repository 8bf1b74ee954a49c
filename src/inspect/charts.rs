//! The pieces of a report, as HTML and SVG. Every name passes through [`escape`].

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::array::Array;
use crate::dataset::{Graph, PerTask};
use crate::error::Result;
use crate::task::draw;

const HISTOGRAM_HEIGHT: f64 = 40.0;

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

/// A table whose titles are plain text and whose cells are HTML already.
pub(super) fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut html = "<div class=wide><table><tr>".to_owned();
    for title in head {
        html += &format!("<th>{}</th>", escape(title));
    }
    html += "</tr>\n";
    for cells in rows {
        html += &format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    }
    html + "</table></div>\n"
}

/// A bar for the weight of each bin.
pub(super) fn histogram(bins: &[f64]) -> String {
    let tallest = bins.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let mut path = String::new();
    for (x, &weight) in bins.iter().enumerate() {
        if weight > 0.0 {
            // A bin with anything in it stays visible, since rare values are the ones to look for.
            let height = (HISTOGRAM_HEIGHT * weight / tallest).max(1.0);
            path += &format!("M{x} {HISTOGRAM_HEIGHT}v-{height:.1}h1V{HISTOGRAM_HEIGHT}z");
        }
    }
    let width = bins.len();
    format!(
        "<svg class=histogram viewBox='0 0 {width} {HISTOGRAM_HEIGHT}' preserveAspectRatio=none>\
         <path d='{path}'/></svg>"
    )
}

/// A horizontal bar that fills `share` of its track.
pub(super) fn bar(share: f64, [red, green, blue]: [u8; 3]) -> String {
    let percent = 100.0 * share;
    let style = format!("width:{percent:.2}%;background:rgb({red},{green},{blue})");
    format!("<div class=track><div style='{style}'></div></div>")
}

/// An `(H, W, 3)` u8 picture, scaled to fit a square of `side` pixels and embedded in the page.
pub(super) fn picture(picture: &Array, side: u32) -> Result<String> {
    let image = draw::fit_to_square(draw::to_image(picture)?, side);
    let png = STANDARD.encode(draw::encode_png(&image)?);
    Ok(format!("<img alt='' src='data:image/png;base64,{png}'>"))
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
