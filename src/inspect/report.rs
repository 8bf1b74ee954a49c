//! One self-contained page about a dataset.

use std::path::Path;

use super::charts::{self, escape, number, table};
use super::findings::{Finding, Findings};
use super::oddness::{self, Candidate, Ranking};
use super::spread::{self, PickedPixels, Reservoir};
use super::survey::Survey;
use crate::dataset::{Dataset, PerTask, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::io::output;
use crate::reader::{ReaderBuilder, View};
use crate::task::values::Values;
use crate::task::{Classes, Space, Task, TaskStatistics, draw};

/// How many typical samples are shown, and how many unusual ones.
const SHOWN_SAMPLES: usize = 4;
/// How many cases of one finding are listed.
const SHOWN_ITEMS: usize = 200;
/// A finding with more cases than this starts folded.
const UNFOLDED_ITEMS: usize = 10;
/// The longer side of a picture, in pixels.
const PICTURE_SIDE: f64 = 200.0;
/// With more image tasks than this, the pictures get smaller, so that the page does not grow.
const FULL_SIZE_TASKS: f64 = 24.0;
const PERCENTILES: [u8; 5] = [1, 25, 50, 75, 99];
/// The page may load nothing, whatever the names in it say.
const SECURITY_POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

impl ReaderBuilder {
    /// Checks the dataset and writes one HTML page that needs no other file.
    ///
    /// It has the findings, pictures of typical and unusual samples, statistics, histograms, class
    /// frequencies and the dependencies between tasks.
    pub fn report(self, path: impl AsRef<Path>) -> Result<Findings> {
        let survey = Survey::open(self)?;
        let view = survey.view().clone();
        view.check_output(path.as_ref())?;
        let dataset = view.dataset();
        let observed = observe(survey, &dataset.graph.tasks)?;

        let mut page = header(&view, &observed.findings);
        page += &findings_section(&observed.findings);
        page += &samples_section(dataset, &observed.ranked)?;
        page += &statistics_section(&dataset.graph.tasks, &observed);
        page += "<h2>Dependencies</h2>\n";
        page += &charts::graph(&dataset.graph);
        page += "</html>\n";
        output::write(path.as_ref(), page.as_bytes())?;
        Ok(observed.findings)
    }
}

/// All that is kept from reading a dataset once.
struct Observed {
    findings: Findings,
    tasks: PerTask<ObservedTask>,
    /// Samples from the most typical to the most unusual.
    ranked: Vec<Candidate>,
    /// The most pixels that one task's percentiles come from.
    pixels_per_task: usize,
}

struct ObservedTask {
    /// How many samples have the task.
    samples: usize,
    statistics: TaskStatistics,
    pixels: Reservoir,
}

fn observe(survey: Survey, tasks: &PerTask<Task>) -> Result<Observed> {
    let numeric_tasks = tasks.iter().filter(|task| !task.is_classification());
    let pixels_per_task = spread::pixels_per_task(numeric_tasks.map(Task::channels));
    let pixels_per_file = pixels_per_task.div_ceil(survey.view().frames().len().max(1));

    let mut observed: PerTask<_> = tasks
        .iter()
        .map(|_| ObservedTask {
            samples: 0,
            statistics: TaskStatistics::default(),
            pixels: Reservoir::new(pixels_per_task),
        })
        .collect();
    let mut ranking = Ranking::new(tasks);

    let pick_pixels = |sample: SampleId, task: &Task, values: &Values| {
        if task.is_classification() {
            return Ok(None);
        }
        let values = task.space().of_values(values)?;
        PickedPixels::of(&values, pixels_per_file, sample.index() as u64).map(Some)
    };
    let surveyed = survey.run(pick_pixels, |sample, task, summary, picked| {
        observed[task].samples += 1;
        if let Some(picked) = picked {
            observed[task].pixels.add(&picked);
        }
        if tasks[task].is_image() {
            ranking.add(sample, task, oddness::features(summary));
        }
    })?;
    for (task, total) in surveyed.totals.entries() {
        observed[task].statistics = total.to_statistics();
    }
    Ok(Observed {
        findings: surveyed.findings,
        tasks: observed,
        ranked: ranking.finish(),
        pixels_per_task,
    })
}

fn header(view: &View, findings: &Findings) -> String {
    let root = view.dataset().root();
    let root = escape(&root);
    let style = include_str!("report.css");
    let mut summary = findings.tally();
    for (name, samples) in view.splits() {
        summary += &format!(" · split {}: {}", escape(name), samples.len());
    }
    format!(
        "<!doctype html>\n\
         <html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n\
         <meta http-equiv=Content-Security-Policy content=\"{SECURITY_POLICY}\">\n\
         <title>{root}</title><style>\n{style}</style>\n\
         <h1>{root}</h1><p>{summary}</p>\n"
    )
}

fn findings_section(findings: &Findings) -> String {
    let mut html = "<h2>Findings</h2>\n".to_owned();
    html.extend(findings.iter().map(finding_details));
    if findings.iter().next().is_none() {
        html += "<p>Every file was read, and nothing is wrong.</p>\n";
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

/// Pictures of the samples nearest to the average, and of those farthest from it in any one task.
fn samples_section(dataset: &Dataset, ranked: &[Candidate]) -> Result<String> {
    let (typical, unusual) = ranked.split_at(ranked.len().div_ceil(2));
    let typical = sample_table(dataset, typical.iter().take(SHOWN_SAMPLES))?;
    let unusual = sample_table(dataset, unusual.iter().rev().take(SHOWN_SAMPLES))?;
    Ok(format!(
        "<h2>Typical samples</h2>\n{typical}\
         <h2>Most unusual samples</h2>\n\
         <p class=note>By how far their means, spreads, valid shares and class shares lie from \
         those of the other samples.</p>\n{unusual}"
    ))
}

/// A row for each sample, and a column for each task that is an image.
fn sample_table<'a>(
    dataset: &Dataset,
    samples: impl Iterator<Item = &'a Candidate>,
) -> Result<String> {
    let tasks = &dataset.graph.tasks;
    let image_tasks: Vec<TaskId> = tasks.ids().filter(|&task| tasks[task].is_image()).collect();
    let shrink = (FULL_SIZE_TASKS / image_tasks.len() as f64).sqrt().min(1.0);
    let side = (PICTURE_SIDE * shrink).ceil() as u32;

    let mut rows = Vec::new();
    for candidate in samples {
        let mut cells = vec![format!(
            "{}<br><small>{:.1} σ in {}</small>",
            escape(dataset.id(candidate.sample)),
            candidate.oddness,
            escape(tasks[candidate.oddest_task].name())
        )];
        let reader = SampleReader::new(dataset, candidate.sample);
        for &task in &image_tasks {
            cells.push(if candidate.has(task) {
                picture(&tasks[task], &reader.values(task)?, side)?
            } else {
                "–".to_owned()
            });
        }
        rows.push(cells);
    }
    let mut head = vec!["sample"];
    head.extend(image_tasks.iter().map(|&task| tasks[task].name()));
    Ok(table(&head, rows))
}

fn picture(task: &Task, values: &Values, side: u32) -> Result<String> {
    let thinned = task.decoder().conform(draw::thin_values(values, side)?)?;
    charts::picture(&task.plotter().draw(&thinned, None)?, side)
}

fn statistics_section(tasks: &[Task], observed: &Observed) -> String {
    let mut html = format!(
        "<h2>Statistics</h2><p class=note>In true units, before transforms. Histograms run from \
         the minimum to the maximum. They and the percentiles come from up to {} pixels per task, \
         and the rest from all.</p>\n",
        observed.pixels_per_task
    );
    for (task, observed) in tasks.iter().zip(observed.tasks.iter()) {
        html += &format!(
            "<h3>{} <small>{}{}, in {} samples</small></h3>\n",
            escape(task.name()),
            escape(task.representation().kind()),
            space_note(task.space()),
            observed.samples
        );
        html += &match task.classes() {
            Some(classes) => class_table(&observed.statistics, classes),
            None => channel_table(observed),
        };
    }
    html
}

/// What the statistics of a depth are of, if that is not the depth itself.
fn space_note(space: Space) -> &'static str {
    match space {
        Space::Linear => "",
        Space::Log => " as its logarithm",
        Space::Inverse => " as its inverse",
    }
}

fn channel_table(task: &ObservedTask) -> String {
    let percentiles = PERCENTILES.map(|percent| format!("{percent}%"));
    let mut head = vec!["channel", "count", "mean", "std", "min"];
    head.extend(percentiles.iter().map(String::as_str));
    head.extend(["max", "histogram"]);

    let channels = 0..task.statistics.count().len();
    table(&head, channels.map(|channel| channel_row(task, channel)))
}

fn channel_row(task: &ObservedTask, channel: usize) -> Vec<String> {
    let statistics = &task.statistics;
    let min = statistics.min()[channel];
    let max = statistics.max()[channel];
    let mut percentiles = [f64::NAN; PERCENTILES.len()];
    let mut histogram = String::new();
    if let Some(distribution) = task.pixels.distribution(channel) {
        let shares = PERCENTILES.map(|percent| f64::from(percent) / 100.0);
        percentiles = shares.map(|share| distribution.percentile(share));
        histogram = charts::histogram(&distribution.histogram(min, max));
    }

    let mut cells = vec![
        channel.to_string(),
        statistics.count()[channel].to_string(),
        number(statistics.mean()[channel]),
        number(statistics.std()[channel]),
        number(min),
    ];
    cells.extend(percentiles.map(number));
    cells.extend([number(max), histogram]);
    cells
}

fn class_table(statistics: &TaskStatistics, classes: &Classes) -> String {
    let counts = statistics.class_counts();
    let ignored = statistics.ignored();
    let total = (counts.iter().sum::<u64>() + ignored).max(1) as f64;
    let largest = counts.iter().copied().fold(ignored, u64::max).max(1) as f64;
    let row = |name: &str, count: u64, color: [u8; 3]| {
        vec![
            name.to_owned(),
            count.to_string(),
            format!("{:.2}%", 100.0 * count as f64 / total),
            charts::bar(count as f64 / largest, color),
        ]
    };

    let mut rows = Vec::new();
    for (class, &count) in counts.iter().enumerate() {
        let name = escape(&classes.names()[class]);
        rows.push(row(&name, count, classes.colors()[class]));
    }
    rows.push(row("<i>ignored</i>", ignored, draw::NO_DATA));
    table(&["class", "pixels", "share", ""], rows)
}
