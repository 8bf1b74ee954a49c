//! One self-contained page about a dataset.

use std::path::Path;

use super::charts::{self, number, table, text};
use super::check::Survey;
use super::findings::{Finding, Findings};
use super::spread::{self, Distribution, SHOWN_CHANNELS};
use crate::dataset::statistics::TaskStatistics;
use crate::dataset::{Dataset, Loading};
use crate::error::Result;
use crate::io::output;
use crate::reader::ReaderBuilder;
use crate::task::values::Values;
use crate::task::{Classes, Task};

const SHOWN_SAMPLES: usize = 4;
const SHOWN_ITEMS: usize = 200;
const PERCENTILES: [(f64, &str); 5] = [
    (0.01, "1%"),
    (0.25, "25%"),
    (0.5, "50%"),
    (0.75, "75%"),
    (0.99, "99%"),
];

/// What is kept of one task's files.
#[derive(Clone, Default)]
struct Kept {
    samples: Vec<u32>,
    traits: Vec<Vec<f32>>,
    picks: Vec<(Vec<f32>, f32)>,
}

impl ReaderBuilder {
    /// Checks the dataset and writes one HTML page that needs no other file: statistics, histograms, class
    /// frequencies, dependencies, the findings, and pictures of typical and unusual samples.
    pub fn report(self, path: impl AsRef<Path>) -> Result<Findings> {
        let mut survey = Survey::open(self)?;
        let (dataset, files) = (survey.reader.dataset().clone(), survey.samples.len());
        let mut kept = vec![Kept::default(); dataset.graph.tasks.len()];
        let look = |sample, task: &Task, values: &Values| {
            (!task.is_classification())
                .then(|| spread::pick(values, sample, files))
                .transpose()
        };
        let (findings, totals) = survey.run(look, |sample, task, summary, picks| {
            kept[task].samples.push(sample);
            kept[task].traits.push(spread::traits(summary));
            kept[task].picks.extend(picks);
        })?;

        let root = dataset.source.locate("");
        let splits: String = survey
            .reader
            .splits()
            .map(|(name, len)| format!(" · split {}: {len}", text(name)))
            .collect();
        let mut page = format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
             <title>{root}</title><style>\n{}</style>\n<h1>{root}</h1><p>{}{splits}</p>\n<h2>Findings</h2>\n",
            include_str!("report.css"),
            findings.tally(),
            root = text(&root),
        );
        page.extend(findings.iter().map(finding));
        if findings.iter().next().is_none() {
            page += "<p>Every file was read, and nothing is wrong.</p>\n";
        }
        page += &pictures(&dataset, &kept)?;
        page += "<h2>Statistics</h2><p class=note>In true units, before transforms. Histograms run from the minimum to the maximum; \
                 they and the percentiles come from about a million pixels per task, and the rest from all.</p>\n";
        for ((task, total), kept) in dataset.graph.tasks.iter().zip(&totals).zip(&kept) {
            page += &format!(
                "<h3>{} <small>{}, in {} samples</small></h3>\n",
                text(task.name()),
                text(task.representation().kind()),
                kept.samples.len()
            );
            let total = TaskStatistics::of(total);
            page += &task.classes().map_or_else(
                || channel_table(&total, kept),
                |classes| class_table(&total, classes),
            );
        }
        page += &format!(
            "<h2>Dependencies</h2>\n{}</html>\n",
            charts::graph(&dataset.graph)
        );
        output::write(path.as_ref(), page.as_bytes())?;
        Ok(findings)
    }
}

fn finding(finding: &Finding) -> String {
    let (kind, count) = (
        if finding.is_fault() {
            "fault"
        } else {
            "warning"
        },
        finding.items().len(),
    );
    let mut items: String = finding
        .items()
        .iter()
        .take(SHOWN_ITEMS)
        .map(|item| format!("<li>{}</li>", text(item)))
        .collect();
    if count > SHOWN_ITEMS {
        items += &format!(
            "<li>and {} more, which <code>multitask check</code> lists</li>",
            count - SHOWN_ITEMS
        );
    }
    let (open, title, help) = (
        if count <= 10 { "open" } else { "" },
        finding.title(),
        text(finding.help()),
    );
    format!(
        "<details class={kind} {open}><summary><b>{kind}: {title}</b> ({count}) <small>{help}</small></summary><ul>{items}</ul></details>\n"
    )
}

fn channel_table(total: &TaskStatistics, kept: &Kept) -> String {
    let channels = total.count().len();
    let row = |channel: usize| {
        let [min, max, mean, std] =
            [total.min(), total.max(), total.mean(), total.std()].map(|list| list[channel]);
        let values = Distribution::new(
            if channel < SHOWN_CHANNELS {
                &kept.picks
            } else {
                &[]
            },
            channel,
            channels,
        );
        let figures = [mean, std, min]
            .into_iter()
            .chain(PERCENTILES.map(|(share, _)| values.percentile(share)))
            .chain([max])
            .map(number);
        [channel.to_string(), total.count()[channel].to_string()]
            .into_iter()
            .chain(figures)
            .chain([charts::histogram(&values.histogram([min, max]))])
            .collect()
    };
    table(
        &[
            &["channel", "count", "mean", "std", "min"][..],
            &PERCENTILES.map(|(_, name)| name),
            &["max", "histogram"],
        ]
        .concat(),
        (0..channels).map(row),
    )
}

fn class_table(total: &TaskStatistics, classes: &Classes) -> String {
    let counts = [total.class_counts(), &[total.ignored()]].concat();
    let (all, most) = (
        counts.iter().sum::<u64>().max(1) as f64,
        counts.iter().copied().fold(1, u64::max) as f64,
    );
    let names = classes
        .names()
        .iter()
        .map(|name| text(name).into_owned())
        .chain(["<i>ignored</i>".to_owned()]);
    let rows = names
        .zip(classes.colors().iter().chain([&[0; 3]]))
        .zip(&counts)
        .map(|((name, &color), &count)| {
            vec![
                name,
                count.to_string(),
                format!("{:.2}%", 100.0 * count as f64 / all),
                charts::bar(count as f64 / most, color),
            ]
        });
    table(&["class", "pixels", "share", ""], rows)
}

/// The samples nearest to the average, and those farthest from it in any one task.
fn pictures(dataset: &Dataset, kept: &[Kept]) -> Result<String> {
    let images: Vec<usize> = (0..kept.len())
        .filter(|&task| dataset.graph.tasks[task].is_image())
        .collect();
    let mut worst = std::collections::BTreeMap::<u32, (f64, usize)>::new();
    for &task in &images {
        for (&sample, oddness) in kept[task]
            .samples
            .iter()
            .zip(spread::oddness(&kept[task].traits))
        {
            let known = worst.entry(sample).or_insert((oddness, task));
            *known = if oddness > known.0 {
                (oddness, task)
            } else {
                *known
            };
        }
    }
    let mut ranked: Vec<_> = worst.into_iter().collect();
    ranked.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
    let (typical, unusual) = ranked.split_at(ranked.len().div_ceil(2));

    let head: Vec<&str> = ["sample"]
        .into_iter()
        .chain(images.iter().map(|&task| dataset.graph.tasks[task].name()))
        .collect();
    let row = |&(sample, (oddness, odd_task)): &(u32, (f64, usize))| {
        let mut loading = Loading::new(dataset, sample);
        let mut cells = vec![format!(
            "{}<br><small>{oddness:.1} σ in {}</small>",
            text(dataset.id(sample)),
            text(dataset.graph.tasks[odd_task].name())
        )];
        for &task in &images {
            cells.push(match kept[task].samples.binary_search(&sample) {
                Ok(_) => {
                    charts::picture(&dataset.graph.tasks[task].draw(&loading.values(task)?, None)?)?
                }
                Err(_) => "–".to_owned(),
            });
        }
        Ok(cells)
    };
    let typical = table(
        &head,
        typical
            .iter()
            .take(SHOWN_SAMPLES)
            .map(row)
            .collect::<Result<Vec<_>>>()?,
    );
    let unusual = table(
        &head,
        unusual
            .iter()
            .rev()
            .take(SHOWN_SAMPLES)
            .map(row)
            .collect::<Result<Vec<_>>>()?,
    );
    Ok(format!(
        "<h2>Typical samples</h2>\n{typical}<h2>Most unusual samples</h2>\n<p class=note>By how far their means, spreads, \
         valid shares and class shares lie from those of the other samples.</p>\n{unusual}"
    ))
}
