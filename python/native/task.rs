//! One task as a reader or a loader delivers it.

use candle_multitask::{PlotOptions, bindings};
use pyo3::prelude::*;

use crate::arrays::{Buffer, GivenArray};
use crate::waiting::run;

#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Task(pub candle_multitask::Task);

#[pymethods]
impl Task {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn kind(&self) -> &str {
        self.0.representation().kind()
    }

    fn channels(&self) -> usize {
        self.0.channels()
    }

    fn classes(&self) -> Option<&[String]> {
        Some(self.0.classes()?.names())
    }

    fn restore(&self, py: Python<'_>, values: GivenArray) -> PyResult<Buffer> {
        let task = self.0.clone();
        run(py, move || bindings::restore_units(&task, values.0)).map(Buffer)
    }

    fn plot(
        &self,
        py: Python<'_>,
        values: GivenArray,
        mask: Option<GivenArray>,
        range: Option<[f32; 2]>,
        raw: bool,
    ) -> PyResult<Buffer> {
        let mut options = PlotOptions::new();
        if let Some(range) = range {
            options = options.range(range);
        }
        if raw {
            options = options.raw();
        }
        let task = self.0.clone();
        let mask = GivenArray::if_any(mask);
        run(py, move || bindings::plot(&task, values.0, mask, options)).map(Buffer)
    }
}
