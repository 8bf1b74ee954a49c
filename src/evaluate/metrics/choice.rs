//! Which metrics a task gets.

use std::sync::Arc;

use super::depth::Depth;
use super::displacement::Displacement;
use super::family::Family;
use super::labels::Labels;
use super::normals::Normals;
use super::numbers::Numbers;
use super::options::MetricOptions;
use crate::error::{Error, Result};
use crate::task::Task;

/// The family for what a task declares. The name of its kind plays no part.
pub(super) fn family_of(task: &Task, options: &MetricOptions) -> Result<Arc<dyn Family>> {
    let geometry = task.geometry();
    if !geometry.is_image() {
        let error = Error::config("it is not an image, and only images have metrics");
        return Err(error.with_help("leave this task out"));
    }
    if task.representation().has_ids() {
        let error = Error::config("ids only name segments, so there is no metric for them");
        let help = "leave this task out; if its ids are classes, make it a \"classification\"";
        return Err(error.with_help(help));
    }
    let channels = task.channels();
    let (along_x, along_y) = geometry.pixel_channels();
    let has_lengths_in_pixels = along_x.is_some() || along_y.is_some();
    Ok(if let Some(classes) = task.classes() {
        Arc::new(Labels::new(classes))
    } else if geometry.is_distance() && channels == 1 {
        Arc::new(Depth::new(options))
    } else if geometry.is_unit_length() {
        Arc::new(Normals { channels })
    } else if geometry.is_flow() && channels == 2 {
        Arc::new(Displacement::FLOW)
    } else if has_lengths_in_pixels && channels == 1 {
        Arc::new(Displacement::disparity(options.range))
    } else {
        Arc::new(Numbers { channels })
    })
}
