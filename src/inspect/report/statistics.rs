//! The tables and histograms of a report, in which the splits stand side by side.

use super::distribution::{Bins, Distribution, SHOWN_CHANNELS};
use super::html::{self, SERIES_COLORS, escape, number, percent, table};
use super::observations::{Observations, ObservedTask, Subset};
use crate::dataset::TaskId;
use crate::task::{Classes, Moments, Space, Task, draw};
use crate::wording::{self, counted};

const PERCENTILES: [u8; 5] = [1, 25, 50, 75, 99];

/// The samples of each split, and each task's unit, sizes and holes in them.
pub(super) fn overview_section(observed: &Observations) -> String {
    let subsets = &observed.subsets;
    let whole = &observed.whole().view;
    let mut rows = vec![row("<b>samples</b>".to_owned(), subsets, sample_count)];
    for (id, task) in whole.dataset().graph.tasks.entries() {
        let mut name = format!("<b>{}</b>", escape(task.name()));
        if let Some(unit) = unit_note(task) {
            name += &format!("<br><small>{}</small>", escape(&unit));
        }
        rows.push(row(name, subsets, |subset| task_facts(task, subset, id)));
    }
    let mut head = vec![""];
    head.extend(subsets.iter().map(Subset::name));
    let mut html = "<h2>Splits and tasks</h2>\n<p class=note>Sizes are height × width, before \
                    transforms. A hole is a value without data.</p>\n"
        .to_owned();
    html += &table("overview", &head, rows);

    let is_left_out = |name: &str| subsets.iter().all(|it| it.view.split() != Some(name));
    let others = whole.splits().filter(|&(name, _)| is_left_out(name));
    let others: Vec<_> = others
        .map(|(name, ids)| format!("{name} ({})", ids.len()))
        .collect();
    if !others.is_empty() {
        let others = others.join(", ");
        html += &format!("<p class=note>Other splits: {}.</p>\n", escape(&others));
    }
    html
}

/// A row with a cell for each subset.
fn row(first: String, subsets: &[Subset], cell: impl Fn(&Subset) -> String) -> Vec<String> {
    let cells = subsets.iter().map(cell);
    [first].into_iter().chain(cells).collect()
}

fn sample_count(subset: &Subset) -> String {
    let (samples, frames) = (subset.view.samples().len(), subset.view.frames().len());
    if samples == frames {
        return samples.to_string();
    }
    format!(
        "{}<br>of {}",
        counted(samples, "clip"),
        counted(frames, "frame")
    )
}

fn task_facts(task: &Task, subset: &Subset, id: TaskId) -> String {
    let observed = &subset.tasks[id];
    if observed.samples == 0 {
        return "–".to_owned();
    }
    let unit = if task.geometry().is_list() {
        " rows"
    } else if task.geometry().is_text() {
        " bytes"
    } else if task.objects().is_some() {
        " objects"
    } else {
        ""
    };
    let lengths = observed
        .shapes
        .ranges
        .iter()
        .map(|&[least, most]| match least == most {
            true => least.to_string(),
            false if observed.shapes.ranges.len() > 1 => format!("({least}–{most})"),
            false => format!("{least}–{most}"),
        });
    let mut lines = vec![lengths.collect::<Vec<_>>().join("×") + unit];
    if let Some((shape, count)) = observed.shapes.commonest() {
        let shape: Vec<String> = shape.iter().map(usize::to_string).collect();
        lines.push(format!(
            "<small>{count} are {}{unit}</small>",
            shape.join("×")
        ));
    }
    let (holes, values) = observed.holes();
    if holes > 0 || task.has_labels() && task.objects().is_none() || task.can_have_holes() {
        let what = if task.has_labels() {
            "ignored"
        } else {
            "holes"
        };
        lines.push(format!("{} {what}", percent(holes, values)));
    }
    if observed.samples < subset.view.frames().len() {
        lines.push(format!("only in {}", observed.samples));
    }
    lines.retain(|line| !line.is_empty());
    lines.join("<br>")
}

/// Whether its geometry says that all its channels are lengths in pixels.
fn is_in_pixels(task: &Task) -> bool {
    let (x, y) = task.geometry().pixel_channels();
    (0..task.channels()).all(|channel| [x, y].contains(&Some(channel)))
}

/// What is known of a task's unit. A manifest can scale a length, but has no way to name its unit.
fn unit_note(task: &Task) -> Option<String> {
    let geometry = task.geometry();
    if let Some(classes) = task.classes() {
        let ending = if classes.len() == 1 { "" } else { "es" };
        return Some(format!("{} class{ending}", classes.len()));
    }
    if task.has_labels() || geometry.is_text() {
        return None;
    }
    if is_in_pixels(task) || geometry.is_camera() {
        return Some("in pixels".to_owned());
    }
    if geometry.is_unit_length() {
        return Some("directions".to_owned());
    }
    let mut note = String::from(if geometry.is_color() {
        "colours"
    } else {
        "in the files' unit"
    });
    let spec = task.spec();
    for (key, numbers) in [("scale", &spec.scale), ("offset", &spec.offset)] {
        if let Some(numbers) = numbers.as_ref().filter(|it| !it.is_empty()) {
            note += &format!("; {key} {}", wording::list(numbers));
        }
    }
    Some(note)
}

pub(super) fn statistics_section(observed: &Observations) -> String {
    let mut html = format!(
        "<h2>Statistics</h2><p class=note>Before transforms and normalization. Histograms run \
         from the minimum to the maximum. They and the percentiles come from up to {} pixels of \
         each task and split, and the rest from all.</p>\n",
        observed.kept_pixels
    );
    let whole = observed.whole();
    for (id, task) in whole.view.dataset().graph.tasks.entries() {
        if task.geometry().is_text() {
            continue;
        }
        html += &format!(
            "<h3>{} <small>{}{}, in {}</small></h3>\n",
            escape(task.name()),
            escape(task.representation().kind()),
            space_note(task.space()),
            counted(whole.tasks[id].samples, "sample")
        );
        let compared = ComparedTask {
            task,
            id,
            subsets: &observed.subsets,
        };
        html += &match task.classes() {
            Some(classes) => compared.class_table(classes),
            // The entries of a matrix mean different things, so these figures seldom help.
            None if task.geometry().is_camera() || task.geometry().is_pose() => format!(
                "<details class=folded><summary>Statistics of the matrix</summary>{}</details>\n",
                compared.channels()
            ),
            None => compared.channels(),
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

/// One task in all subsets.
struct ComparedTask<'a> {
    task: &'a Task,
    id: TaskId,
    subsets: &'a [Subset],
}

impl ComparedTask<'_> {
    fn observed(&self, subset: usize) -> &ObservedTask {
        &self.subsets[subset].tasks[self.id]
    }

    fn has_splits(&self) -> bool {
        self.subsets.len() > 1
    }

    /// A table with a row for each channel and subset, and a chart for each channel.
    fn channels(&self) -> String {
        let percentiles = PERCENTILES.map(|percent| format!("{percent}%"));
        let mut head = vec!["channel"];
        head.extend(self.has_splits().then_some("split"));
        head.extend(["count", "mean", "std", "min"]);
        head.extend(percentiles.iter().map(String::as_str));
        head.push("max");

        let mut rows = Vec::new();
        let mut charts = String::new();
        for channel in 0..self.task.channels() {
            // Thousands of channels would otherwise multiply the page by the number of splits.
            let subsets = if channel < SHOWN_CHANNELS {
                self.subsets.len()
            } else {
                1
            };
            let distributions: Vec<_> = (0..subsets)
                .map(|subset| self.observed(subset).pixels.distribution(channel))
                .collect();
            for (subset, distribution) in distributions.iter().enumerate() {
                let mut cells = vec![if subset == 0 {
                    channel.to_string()
                } else {
                    String::new()
                }];
                if self.has_splits() {
                    cells.push(escape(self.subsets[subset].name()).into_owned());
                }
                let moments = &self.observed(subset).total.moments[channel];
                cells.extend(figures(moments, distribution.as_ref()));
                rows.push(cells);
            }
            charts.extend(self.histograms(channel, &distributions));
        }
        let class = if self.has_splits() {
            "splits"
        } else {
            "channels"
        };
        let mut html = table(class, &head, rows);
        if self.has_splits() && !charts.is_empty() {
            let splits = SERIES_COLORS.into_iter().zip(&self.subsets[1..]);
            let key: String = splits
                .map(|(color, it)| html::swatch(color, it.name()))
                .collect();
            html += &format!("<p class=key>{key}</p>");
        }
        html + &format!("<div class=charts>{charts}</div>\n")
    }

    /// One chart with the histogram of each split, or of all samples if there are no splits.
    fn histograms(&self, channel: usize, distributions: &[Option<Distribution>]) -> Option<String> {
        let mut range = [f64::INFINITY, f64::NEG_INFINITY];
        let (mut colors, mut shown) = (Vec::new(), Vec::new());
        let subsets = distributions
            .iter()
            .enumerate()
            .skip(self.has_splits().into());
        for (color, (subset, distribution)) in SERIES_COLORS.into_iter().zip(subsets) {
            if let Some(distribution) = distribution {
                let moments = &self.observed(subset).total.moments[channel];
                range = [range[0].min(moments.min), range[1].max(moments.max)];
                colors.push(color);
                shown.push(distribution);
            }
        }
        if shown.is_empty() {
            return None;
        }
        let bins = Bins::new(range, &shown);
        let shares = shown.iter().map(|it| it.histogram(&bins));
        let series: Vec<_> = colors.into_iter().zip(shares).collect();
        Some(html::histograms(&self.quantity(channel), &bins, &series))
    }

    /// What the x axis of a channel's histogram shows.
    fn quantity(&self, channel: usize) -> String {
        let task = self.task;
        let geometry = task.geometry();
        let mut text = format!("{}{}", task.name(), space_note(task.space()));
        let (x, y) = geometry.pixel_channels();
        if geometry.is_color() {
            text += [", red", ", green", ", blue"][channel];
        } else if task.channels() > 1 {
            text += &format!(", channel {channel}");
        }
        if x == Some(channel) {
            text += " (pixels along x)";
        } else if y == Some(channel) {
            text += " (pixels along y)";
        }
        text
    }

    /// The share of each class in each subset, with bars that are all on one scale.
    fn class_table(&self, classes: &Classes) -> String {
        let counts_of = |subset: usize| &self.observed(subset).total.counts;
        let totals: Vec<u64> = (0..self.subsets.len())
            .map(|it| self.observed(it).total.counted())
            .collect();
        let share = |subset: usize, count: u64| count as f64 / totals[subset].max(1) as f64;
        let mut largest = f64::MIN_POSITIVE;
        for subset in 0..totals.len() {
            let most = counts_of(subset).iter().copied().max().unwrap_or(0);
            largest = largest.max(share(subset, most));
        }

        let mut rows = Vec::new();
        for (class, pixels) in counts_of(0).iter().enumerate() {
            let color = classes
                .colors()
                .get(class)
                .copied()
                .unwrap_or(draw::NO_DATA);
            let mut cells = vec![match classes.names().get(class) {
                Some(name) => escape(name).into_owned(),
                None => "<i>ignored</i>".to_owned(),
            }];
            for (subset, &total) in totals.iter().enumerate() {
                let count = counts_of(subset)[class];
                cells.push(
                    percent(count, total) + &html::bar(share(subset, count) / largest, color),
                );
            }
            cells.push(pixels.to_string());
            rows.push(cells);
        }
        let mut head = vec!["class"];
        head.extend(self.subsets.iter().map(Subset::name));
        head.push(if self.task.is_image() {
            "pixels"
        } else {
            "samples"
        });
        table("classes", &head, rows)
    }
}

/// The count, mean, standard deviation, minimum, percentiles and maximum.
fn figures(moments: &Moments, distribution: Option<&Distribution>) -> Vec<String> {
    let percentile =
        |percent: u8| distribution.map_or(f64::NAN, |it| it.percentile(f64::from(percent) / 100.0));
    let mut figures = vec![moments.mean, moments.std(), moments.min];
    figures.extend(PERCENTILES.map(percentile));
    figures.push(moments.max);
    if moments.count == 0 {
        figures.fill(f64::NAN);
    }
    let figures = figures.into_iter().map(number);
    [moments.count.to_string()]
        .into_iter()
        .chain(figures)
        .collect()
}
