//! A process's place among those that share a job.

use std::ops::Range;
use std::str::FromStr;

use crate::error::{Error, Result};

/// The variables for rank and size of torchrun, Open MPI and Slurm. The first two often run inside the third.
const LAUNCHERS: [[&str; 2]; 3] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
];

/// This process's number, from 0, and how many there are.
///
/// ```
/// use candle_multitask::Rank;
/// assert_eq!("1/4".parse::<Rank>()?, Rank::new(1, 4)?);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    index: usize,
    size: usize,
}

impl Default for Rank {
    /// The only process.
    fn default() -> Self {
        Self { index: 0, size: 1 }
    }
}

impl Rank {
    /// Process `index` of `size`.
    pub fn new(index: usize, size: usize) -> Result<Self> {
        if index >= size || size > u32::MAX as usize {
            return Err(
                Error::config(format!("there is no rank {index} among {size} ranks"))
                    .with_help("ranks count from 0"),
            );
        }
        Ok(Self { index, size })
    }

    /// The rank that torchrun, Open MPI or Slurm has set, looked for in that order. It is an error if none has.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        for [index, size] in LAUNCHERS {
            if let (Some(given_index), Some(given_size)) = (variable(index), variable(size)) {
                return format!("{given_index}/{given_size}")
                    .parse()
                    .map_err(|e: Error| e.within(format!("{index} and {size}")));
            }
        }
        Err(
            Error::config("no launcher has set this process's rank").with_help(
                "start it with torchrun, mpirun or srun, or give the rank yourself, such as 0/4",
            ),
        )
    }

    /// This process's number.
    pub fn index(self) -> usize {
        self.index
    }

    /// The number of processes.
    pub fn size(self) -> usize {
        self.size
    }

    /// This rank's consecutive share of `count` items.
    pub(crate) fn share(self, count: usize) -> Range<usize> {
        count * self.index / self.size..count * (self.index + 1) / self.size
    }
}

/// Reads `INDEX/SIZE`.
impl FromStr for Rank {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, size)| index.trim().parse().ok().zip(size.trim().parse().ok()));
        let (index, size) = numbers.ok_or_else(|| {
            Error::config(format!("{text:?} is no rank")).with_help("write INDEX/SIZE, such as 0/4")
        })?;
        Self::new(index, size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &[(&str, &str)]) -> Result<Rank> {
        Rank::from_variables(|name| {
            variables
                .iter()
                .find(|set| set.0 == name)
                .map(|set| set.1.to_owned())
        })
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let slurm = [("SLURM_PROCID", "1"), ("SLURM_NTASKS", "2")];
        let mpi = [("OMPI_COMM_WORLD_RANK", "2"), ("OMPI_COMM_WORLD_SIZE", "3")];
        let torch = [("RANK", "5"), ("WORLD_SIZE", "8")];
        assert_eq!(rank(&slurm).unwrap(), Rank { index: 1, size: 2 });
        assert_eq!(
            rank(&[slurm, mpi].concat()).unwrap(),
            Rank { index: 2, size: 3 }
        );
        assert_eq!(
            rank(&[slurm, torch].concat()).unwrap(),
            Rank { index: 5, size: 8 }
        );
    }

    #[test]
    fn an_absent_or_impossible_rank_is_refused() {
        assert!(rank(&[]).unwrap_err().to_string().contains("torchrun"));
        assert!(
            rank(&[("RANK", "2"), ("WORLD_SIZE", "2")])
                .unwrap_err()
                .cause()
                .contains("WORLD_SIZE")
        );
    }
}
