//! The pieces of a report, as HTML and SVG. Every name passes through [`text`].

use std::borrow::Cow;
use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::array::Array;
use crate::dataset::Graph;
use crate::error::{Error, Result};
use crate::task::draw;

/// Text that stays text, in an element or a quoted attribute.
pub(super) fn text(raw: &str) -> Cow<'_, str> {
    html_escape::encode_quoted_attribute(raw)
}

/// Five significant digits, with no zeros at the end.
pub(super) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.4e}").parse().unwrap_or(value);
    match rounded.abs() {
        _ if value.is_nan() => "–".to_owned(),
        0.0 | 1e-4..1e7 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// A table of cells that are HTML already.
pub(super) fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let head: String = head
        .iter()
        .map(|title| format!("<th>{}</th>", text(title)))
        .collect();
    let row = |cells: Vec<String>| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    format!(
        "<div class=wide><table><tr>{head}</tr>\n{}</table></div>\n",
        rows.into_iter().map(row).collect::<String>()
    )
}

pub(super) fn histogram(bins: &[f64]) -> String {
    let tallest = bins.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    // A bin with anything in it stays visible, since the rare values are the ones to look for.
    let bar = |(at, &weight): (usize, &f64)| {
        format!(
            "M{at} 40v-{:.1}h1V40z",
            if weight > 0.0 {
                (40.0 * weight / tallest).max(1.0)
            } else {
                0.0
            }
        )
    };
    let path: String = bins.iter().enumerate().map(bar).collect();
    format!(
        "<svg class=histogram viewBox='0 0 {} 40' preserveAspectRatio=none><path d='{path}'/></svg>",
        bins.len()
    )
}

pub(super) fn bar(share: f64, [red, green, blue]: [u8; 3]) -> String {
    format!(
        "<div class=track><div style='width:{:.2}%;background:rgb({red},{green},{blue})'></div></div>",
        100.0 * share
    )
}

pub(super) fn picture(picture: &Array) -> Result<String> {
    let mut png = Cursor::new(Vec::new());
    draw::fitted(draw::to_image(picture)?, 200)
        .write_to(&mut png, image::ImageFormat::Png)
        .map_err(Error::config)?;
    Ok(format!(
        "<img alt='' src='data:image/png;base64,{}'>",
        STANDARD.encode(png.get_ref())
    ))
}

/// Each task as a box, to the right of those that it is derived from.
pub(super) fn graph(graph: &Graph) -> String {
    const BOX: [usize; 2] = [230, 30];
    const STEP: [usize; 2] = [290, 42];
    let (mut places, mut heights) = (vec![[0, 0]; graph.tasks.len()], Vec::new());
    for &task in &graph.order {
        let column = graph.inputs[task]
            .iter()
            .map(|&input| places[input][0] / STEP[0] + 1)
            .max()
            .unwrap_or(0);
        heights.resize(heights.len().max(column + 1), 0);
        places[task] = [column * STEP[0] + 1, heights[column] * STEP[1] + 1];
        heights[column] += 1;
    }
    let mut shapes = String::new();
    for (task, &[x, y]) in places.iter().enumerate() {
        for [from_x, from_y] in graph.inputs[task]
            .iter()
            .map(|&input| [places[input][0] + BOX[0], places[input][1] + BOX[1] / 2])
        {
            let (bend, to_y) = (x - 30, y + BOX[1] / 2);
            shapes += &format!(
                "<path d='M{from_x} {from_y}C{bend} {from_y} {bend} {to_y} {x} {to_y}l-7 -4m7 4l-7 4'/>"
            );
        }
        let name = graph.tasks[task].name();
        let short = if name.chars().count() > 27 {
            name.chars().take(26).chain(['…']).collect()
        } else {
            name.to_owned()
        };
        shapes += &format!(
            "<rect x={x} y={y} width={} height={} rx=6 /><text x={} y={}>{}</text>",
            BOX[0],
            BOX[1],
            x + 10,
            y + 20,
            text(&short)
        );
    }
    let (width, height) = (
        heights.len() * STEP[0],
        heights.iter().max().unwrap_or(&0) * STEP[1],
    );
    format!("<div class=wide><svg class=graph width={width} height={height}>{shapes}</svg></div>\n")
}
