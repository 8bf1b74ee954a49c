//! Where the workers' time goes, by task and by stage.

use std::time::Duration;

use candle_multitask::{MultiTaskReader, Stage, StageTimes};
use serde_json::{Value, json};

use crate::command::tables::table;

const MILLISECONDS_PER_SECOND: f64 = 1000.0;

/// The milliseconds that a mean sample takes in each stage.
struct Costs {
    probe: f64,
    plan: f64,
    read: f64,
    write: f64,
}

impl Costs {
    fn new(cost_of: impl Fn(Stage) -> f64) -> Self {
        Self {
            probe: cost_of(Stage::Probe),
            plan: cost_of(Stage::Plan),
            read: cost_of(Stage::Read),
            write: cost_of(Stage::Write),
        }
    }

    fn total(&self) -> f64 {
        self.probe + self.plan + self.read + self.write
    }
}

struct TaskCosts {
    name: String,
    costs: Costs,
}

pub struct Breakdown {
    tasks: Vec<TaskCosts>,
    all_tasks: Costs,
}

impl Breakdown {
    /// The means of whole epochs of a reader's samples.
    pub fn new(reader: &MultiTaskReader, epochs: &[StageTimes]) -> Self {
        let samples = (reader.len() * epochs.len()) as f64;
        let mean = |time_of: &dyn Fn(&StageTimes) -> Duration| {
            let time: Duration = epochs.iter().map(time_of).sum();
            MILLISECONDS_PER_SECOND * time.as_secs_f64() / samples
        };
        let mut tasks = Vec::new();
        for task in reader.representations() {
            let name = task.name().to_owned();
            let costs = Costs::new(|stage| mean(&|times| times.of_task(&name, stage)));
            tasks.push(TaskCosts { name, costs });
        }
        let all_tasks = Costs::new(|stage| mean(&|times| times.of_stage(stage)));
        Self { tasks, all_tasks }
    }

    /// The share of the time that goes to files. Probing may fetch a whole file, so it counts too.
    pub fn share_of_reading(&self) -> f64 {
        self.share(self.all_tasks.probe + self.all_tasks.read)
    }

    pub fn to_json(&self) -> Value {
        let mut tasks = json!({});
        for TaskCosts { name, costs } in &self.tasks {
            tasks[name] = json!({"probe": costs.probe, "read": costs.read, "write": costs.write});
        }
        let all = &self.all_tasks;
        json!({
            "stages": {"probe": all.probe, "plan": all.plan, "read": all.read, "write": all.write},
            "tasks": tasks,
        })
    }

    pub fn to_text(&self) -> String {
        let mut rows = Vec::new();
        for TaskCosts { name, costs } in &self.tasks {
            // Tasks are planned together.
            rows.push(self.row(name, costs, "-".to_owned()));
        }
        let all = &self.all_tasks;
        rows.push(self.row("(all)", all, milliseconds(all.plan)));
        let mut shares = vec!["(share)".to_owned()];
        shares.extend([all.probe, all.plan, all.read, all.write].map(|cost| self.percent(cost)));
        rows.push(shares);

        let columns = ["probe", "plan", "read", "write", "total", "share"];
        let table = table(&["task"], &columns, rows);
        format!("Milliseconds per sample, on one worker:\n{table}")
    }

    fn row(&self, name: &str, costs: &Costs, plan_cell: String) -> Vec<String> {
        vec![
            name.to_owned(),
            milliseconds(costs.probe),
            plan_cell,
            milliseconds(costs.read),
            milliseconds(costs.write),
            milliseconds(costs.total()),
            self.percent(costs.total()),
        ]
    }

    fn share(&self, cost: f64) -> f64 {
        // A coarse clock may not have moved at all.
        cost / self.all_tasks.total().max(f64::MIN_POSITIVE)
    }

    fn percent(&self, cost: f64) -> String {
        format!("{:.0}%", 100.0 * self.share(cost))
    }
}

fn milliseconds(cost: f64) -> String {
    format!("{cost:.2}")
}
