//! One self-contained page about a dataset.
//!
//! `observations` reads the dataset once, with the help of `distribution` and `oddness`. This file
//! and `statistics` write the sections, from the pieces in `html`.

mod distribution;
mod html;
mod observations;
mod oddness;
mod statistics;

use std::path::Path;

use html::escape;
use observations::Observations;
use oddness::Candidate;

use super::findings::{Finding, Findings};
use super::plot::photo_under;
use super::survey::Survey;
use crate::dataset::{Dataset, Graph, PerTask, SampleReader, TaskId};
use crate::error::Result;
use crate::io::output;
use crate::reader::{ReaderBuilder, View};
use crate::task::draw::{self, ClassCounts};

/// How many typical samples are shown, and how many unusual ones.
const SHOWN_SAMPLES: usize = 4;
/// How many cases of one finding are listed.
const SHOWN_ITEMS: usize = 200;
/// How much of a text is shown.
const SHOWN_LETTERS: usize = 400;
/// A finding with more cases than this starts folded.
const UNFOLDED_ITEMS: usize = 10;
/// The longer side of a picture, in pixels.
const PICTURE_SIDE: f64 = 200.0;
/// With more pictures of a sample than this, they get smaller, so that the page does not grow.
const FULL_SIZE_PICTURES: f64 = 24.0;
/// The page may load nothing, whatever the names in it say.
const SECURITY_POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

impl ReaderBuilder {
    /// Checks the dataset and writes one HTML page that needs no other file.
    ///
    /// It has the findings, with what was checked and what cannot be; each task's unit, sizes and
    /// share of holes; typical and unusual samples, drawn as on a
    /// [`sheet`](crate::MultiTaskReader::sheet); statistics, histograms and the shares of classes;
    /// and the dependencies between tasks. Unless a split was chosen, the first eight splits stand
    /// side by side. All of it is of true values, before transforms.
    ///
    /// The statistics are exact, and are those of
    /// [`statistics`](crate::MultiTaskReader::statistics). The rest is limited to save memory:
    ///
    /// - Histograms and percentiles cover the first 16 channels, and come from at most 2²⁰ pixels
    ///   of each task and split. Together those take at most 64 MiB.
    /// - The ranking of unusual samples is exact up to about 20,000 samples.
    /// - The pictures are smaller if a sample has more than 24 of them.
    pub fn report(self, path: impl AsRef<Path>) -> Result<Findings> {
        let survey = Survey::open(self)?;
        let view = survey.view().clone();
        view.check_output(path.as_ref())?;
        let checked_splits = survey.splits().len();
        let observed = Observations::of(survey)?;

        let mut page = header(&view, &observed.findings);
        page += &findings_section(&observed.findings);
        page += &limits_of_checks(checked_splits);
        page += &statistics::overview_section(&observed);
        page += &samples_section(view.dataset(), &observed.ranked)?;
        page += &statistics::statistics_section(&observed);
        page += &dependencies_section(&view.dataset().graph);
        page += "</html>\n";
        output::write(path.as_ref(), page.as_bytes())?;
        Ok(observed.findings)
    }
}

fn header(view: &View, findings: &Findings) -> String {
    let mut title = view.dataset().root();
    if let Some(split) = view.split() {
        title += &format!(", split {split}");
    }
    let title = escape(&title);
    let style = include_str!("style.css");
    let tally = findings.tally();
    format!(
        "<!doctype html>\n\
         <html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n\
         <meta http-equiv=Content-Security-Policy content=\"{SECURITY_POLICY}\">\n\
         <title>{title}</title><style>\n{style}</style>\n\
         <h1>{title}</h1><p>{tally}</p>\n"
    )
}

fn findings_section(findings: &Findings) -> String {
    let mut html = "<h2>Findings</h2>\n".to_owned();
    html.extend(findings.iter().map(finding_details));
    if findings.iter().next().is_none() {
        html += "<p>The checks below raised no finding. That does not show that the data is \
                 right, so look at the samples too.</p>\n";
    }
    html
}

fn finding_details(finding: &Finding) -> String {
    let count = finding.items().len();
    let mut items = String::new();
    for item in finding.items().iter().take(SHOWN_ITEMS) {
        items += &format!("<li>{}</li>", escape(item));
    }
    if count > SHOWN_ITEMS {
        let more = count - SHOWN_ITEMS;
        items += &format!("<li>and {more} more, which <code>check --json</code> lists</li>");
    }
    let severity = finding.severity();
    let open = if count <= UNFOLDED_ITEMS { "open" } else { "" };
    let title = finding.title();
    let help = escape(finding.help());
    format!(
        "<details class={severity} {open}>\
         <summary><b>{severity}: {title}</b> ({count}) <small>{help}</small></summary>\
         <ul>{items}</ul></details>\n"
    )
}

/// What the findings cover, and what they cannot.
fn limits_of_checks(checked_splits: usize) -> String {
    let mut checked = vec![
        "Whether each sample's files exist, can be read, and fit their task's shape and classes",
        "Whether the sizes of a sample's images fit each other and the transforms",
        "Constant channels, classes that never occur, and far values that look like a mark for \
         holes",
        "Where a view has the tasks to compare, whether intrinsics, poses, normals and flow fit \
         another convention clearly better, on up to 32 samples",
    ];
    if checked_splits > 1 {
        checked.push("Whether an image of a held-out split is in another split too");
    }
    let unseen = [
        "Whether labels are correct, belong to their photo, and have the right names",
        "Whether a depth or another measurement is in the unit that you expect",
        "A wrong convention that no other task contradicts",
        "Images in two splits that are only nearly the same, such as neighbours in a video",
        "Whether these samples resemble those that the model will meet",
    ];
    let list = |title: &str, items: &[&str]| {
        let items = items.join("</li><li>");
        format!("<div><h3>{title}</h3><ul><li>{items}</li></ul></div>")
    };
    format!(
        "<div class=limits>{}{}</div>\n",
        list("What was checked", &checked),
        list("What no check can see", &unseen)
    )
}

/// Pictures of the samples nearest to the average, and of those farthest from it in any one task.
fn samples_section(dataset: &Dataset, ranked: &[Candidate]) -> Result<String> {
    let (typical, unusual) = ranked.split_at(ranked.len().div_ceil(2));
    let mut html = String::new();
    if !typical.is_empty() {
        html += "<h2>Typical samples</h2>\n";
        html += &gallery(dataset, typical.iter().take(SHOWN_SAMPLES))?;
    }
    if !unusual.is_empty() {
        html += "<h2>Most unusual samples</h2>\n\
                 <p class=note>By how far their means, spreads, valid shares and class shares lie \
                 from those of the other samples.</p>\n";
        html += &gallery(dataset, unusual.iter().rev().take(SHOWN_SAMPLES))?;
    }
    Ok(html)
}

/// The pictures of some samples, and below them the classes that they show.
fn gallery<'a>(dataset: &Dataset, samples: impl Iterator<Item = &'a Candidate>) -> Result<String> {
    let graph = &dataset.graph;
    let has_photo = |&&id: &&TaskId| photo_under(&graph.tasks[id], graph.tasks.entries()).is_some();
    let pictures = graph.images.len() + graph.images.iter().filter(has_photo).count();
    let shrink = (FULL_SIZE_PICTURES / pictures as f64).sqrt().min(1.0);
    let side = (PICTURE_SIDE * shrink).ceil() as u32;

    let classes = graph.tasks.iter().map(|task| task.classes());
    let mut counts: PerTask<_> = classes.map(|it| it.map(ClassCounts::new)).collect();
    let mut html = "<div class=gallery>".to_owned();
    for candidate in samples {
        html += &format!(
            "<section><h4>{} <small>{:.1} σ in {}</small></h4>\
             <div class=pictures>{}</div></section>\n",
            escape(dataset.id(candidate.sample)),
            candidate.oddness,
            escape(graph.tasks[candidate.oddest_task].name()),
            figures(dataset, candidate, side, &mut counts)?
        );
    }
    html += "</div>\n";
    for (task, counts) in graph.tasks.iter().zip(counts) {
        let legend = counts.and_then(|counts| counts.legend(task.name()));
        html.extend(legend.as_ref().map(html::legend));
    }
    Ok(html)
}

/// A figure for each image that a sample has, and for its labels over their photo.
fn figures(
    dataset: &Dataset,
    candidate: &Candidate,
    side: u32,
    counts: &mut PerTask<Option<ClassCounts<'_>>>,
) -> Result<String> {
    let reader = SampleReader::new(dataset, candidate.sample);
    let mut drawn = Vec::new();
    let mut captions = String::new();
    for (id, task) in dataset.graph.tasks.entries() {
        let kind = task.representation();
        if kind.cell_reader().is_some()
            && dataset.has(id, candidate.sample)
            && let Some(words) = reader.values(id).ok().and_then(|it| kind.in_words(&it))
        {
            let words: String = words.chars().take(SHOWN_LETTERS).collect();
            captions += &format!("<p><b>{}</b> {}</p>", escape(task.name()), escape(&words));
        }
        if !candidate.has(id) {
            continue;
        }
        let values = reader.values(id)?;
        let thinned = task.decoder().conform(draw::thin_values(&values, side)?)?;
        if let Some(counts) = &mut counts[id] {
            counts.add(&thinned.to_labels()?);
        }
        let plotter = task.plotter();
        let range = plotter.own_range(&thinned).map_err(task.blame())?;
        let (drawing, scale) =
            plotter.draw_with_scale(&thinned, Some(values.image_size()?), range)?;
        drawn.push((task, drawing, scale));
    }

    let mut html = String::new();
    for (task, drawing, scale) in &drawn {
        html += &html::figure(task.name(), drawing.image.clone(), scale.clone(), side)?;
        let others = drawn
            .iter()
            .map(|(other, drawing, _)| ((other.name(), drawing), *other));
        if let Some((photo_name, photo)) = photo_under(task, others)
            && let Some(overlay) = drawing.over(photo)
        {
            let name = format!("{} on {photo_name}", task.name());
            html += &html::figure(&name, overlay, None, side)?;
        }
    }
    Ok(html + &captions)
}

fn dependencies_section(graph: &Graph) -> String {
    let content = if graph.dependencies.iter().all(Vec::is_empty) {
        "<p>No task depends on another.</p>\n".to_owned()
    } else {
        html::graph(graph)
    };
    format!("<h2>Dependencies</h2>\n{content}")
}
