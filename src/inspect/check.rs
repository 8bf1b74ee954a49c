//! Checking a dataset.

use super::findings::Findings;
use super::survey::Survey;
use crate::error::Result;
use crate::reader::ReaderBuilder;

impl ReaderBuilder {
    /// Reads every file and lists every fault and warning. Only a bad description is an error.
    ///
    /// It also tests poses, normals and flow against the other tasks on a few samples. If another
    /// convention fits clearly better, the warning's help names the keys to set.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let findings = MultiTaskReader::builder("data/scene").manifest().check()?;
    /// assert_eq!(findings.faults(), 0, "{findings}");
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn check(self) -> Result<Findings> {
        let surveyed = Survey::open(self)?.run(|_, _, _| Ok(()), |_, _, _, ()| {})?;
        Ok(surveyed.findings)
    }
}
