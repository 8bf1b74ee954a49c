//! A process's place among those that share a job.

use std::ops::Range;
use std::str::FromStr;

use candle_core::Device;

use crate::error::{Error, ErrorKind, Result};

/// The environment variables through which a launcher tells a process its place.
struct Launcher {
    index: &'static str,
    size: &'static str,
    local_index: &'static str,
}

const TORCHRUN: Launcher = Launcher {
    index: "RANK",
    size: "WORLD_SIZE",
    local_index: "LOCAL_RANK",
};

/// Lightning's own launcher never sets `RANK`. On its first node, the local index is the rank.
const LIGHTNING: Launcher = Launcher {
    index: "LOCAL_RANK",
    ..TORCHRUN
};

const OPEN_MPI: Launcher = Launcher {
    index: "OMPI_COMM_WORLD_RANK",
    size: "OMPI_COMM_WORLD_SIZE",
    local_index: "OMPI_COMM_WORLD_LOCAL_RANK",
};

const MPICH: Launcher = Launcher {
    index: "PMI_RANK",
    size: "PMI_SIZE",
    local_index: "MPI_LOCALRANKID",
};

/// Slurm sets `SLURM_PROCID` and `SLURM_NTASKS` for a batch script too, which is only one process.
/// Only `srun` sets the size of the step.
const SRUN: Launcher = Launcher {
    index: "SLURM_PROCID",
    size: "SLURM_STEP_NUM_TASKS",
    local_index: "SLURM_LOCALID",
};

/// Looks up an environment variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// This process's number, from 0, and how many there are.
///
/// Two ranks are equal if they have the same index and size, whatever their local indices.
///
/// ```
/// use candle_multitask::Rank;
/// assert_eq!("1/4".parse::<Rank>()?, Rank::new(1, 4)?);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq)]
pub struct Rank {
    index: usize,
    size: usize,
    local_index: usize,
}

impl PartialEq for Rank {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && self.size == other.size
    }
}

impl Default for Rank {
    /// The only process.
    fn default() -> Self {
        Self {
            index: 0,
            size: 1,
            local_index: 0,
        }
    }
}

impl Rank {
    /// Process `index` of `size`.
    pub fn new(index: usize, size: usize) -> Result<Self> {
        if index >= size || size > u32::MAX as usize {
            let cause = format!("there is no rank {index} among {size} ranks");
            return Err(Error::config(cause).with_help("ranks count from 0"));
        }
        Ok(Self {
            index,
            size,
            local_index: index,
        })
    }

    /// The rank that torchrun, Lightning, Open MPI, MPICH or Slurm's `srun` has set, looked for in
    /// that order.
    ///
    /// It is an error if none has, or if `WORLD_SIZE` counts other processes than the launcher. A
    /// program that is started in the shell of `srun --pty` is the only process. So is one that a
    /// Slurm batch script starts without `srun` if its job has one task; with more it is an error.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(&|name| std::env::var(name).ok())
    }

    /// As [`from_env`](Self::from_env), except that without a launcher this is the only process.
    pub(crate) fn from_env_or_alone() -> Result<Self> {
        let rank = Self::of_any_launcher(&|name| std::env::var(name).ok())?;
        Ok(rank.unwrap_or_default())
    }

    fn from_variables(variable: Variables<'_>) -> Result<Self> {
        Self::of_any_launcher(variable)?.ok_or_else(|| {
            Error::config("no launcher has set this process's rank").with_help(
                "start it with torchrun, mpirun or srun, or give the rank yourself, such as 0/4",
            )
        })
    }

    fn of_any_launcher(variable: Variables<'_>) -> Result<Option<Self>> {
        if let Some(rank) = TORCHRUN.rank(variable)? {
            return Ok(Some(rank));
        }
        if number(variable, "NODE_RANK")? == Some(0)
            && let Some(rank) = LIGHTNING.rank(variable)?
        {
            return Ok(Some(rank));
        }
        let rank = Self::of_cluster(variable)?;
        match number(variable, TORCHRUN.size)? {
            Some(size) if size > 1 && rank.map(Self::size) != Some(size) => {
                let cause = format!("WORLD_SIZE is {size}, but nothing says which rank this is");
                Err(Error::config(cause)
                    .with_help("set RANK, give the rank yourself, or unset WORLD_SIZE"))
            }
            _ => Ok(rank),
        }
    }

    /// Slurm comes last, because MPI often runs inside it and inherits its variables.
    fn of_cluster(variable: Variables<'_>) -> Result<Option<Self>> {
        if let Some(rank) = OPEN_MPI.rank(variable)? {
            return Ok(Some(rank));
        }
        if let Some(rank) = MPICH.rank(variable)? {
            // `srun --mpi=pmi2` sets MPICH's rank itself, but not its local index.
            let is_from_srun =
                variable(MPICH.local_index).is_none() && SRUN.rank(variable)? == Some(rank);
            if !is_from_srun {
                return Ok(Some(rank));
            }
        }
        match SRUN.rank(variable)? {
            Some(rank) if rank.index == 0 && is_in_shell_of_srun(variable)? => {
                Ok(Some(Self::default()))
            }
            None if variable(SRUN.index).is_some() => Self::of_batch_script(variable).map(Some),
            rank => Ok(rank),
        }
    }

    /// A batch script runs once. As rank 0 of all the job's tasks, it would see only a share of
    /// the data, and no process would see the rest.
    fn of_batch_script(variable: Variables<'_>) -> Result<Self> {
        match number(variable, "SLURM_NTASKS")? {
            None | Some(1) => Ok(Self::default()),
            Some(tasks) => {
                let cause = format!(
                    "the Slurm job has {tasks} tasks, but this process was not started by srun"
                );
                Err(Error::config(cause).with_help(
                    "put srun before the command, or give the rank 0/1 to do all the work here",
                ))
            }
        }
    }

    /// This process's number.
    pub fn index(self) -> usize {
        self.index
    }

    /// The number of processes.
    pub fn size(self) -> usize {
        self.size
    }

    /// This process's number among those on its machine, which is the one that picks a GPU.
    ///
    /// [`from_env`](Self::from_env) takes it from the launcher that gave the rank. Where none is
    /// given, it is the same as [`index`](Self::index).
    pub fn local_index(self) -> usize {
        self.local_index
    }

    /// Sets this process's number among those on its machine.
    #[must_use]
    pub fn with_local_index(self, local_index: usize) -> Self {
        Self {
            local_index,
            ..self
        }
    }

    /// The GPU for this process: the visible one whose number is its local index.
    ///
    /// If fewer GPUs are visible than there are processes on the machine, they are dealt out in
    /// turn. So a launcher may also show each process only its own GPU, as `CUDA_VISIBLE_DEVICES`
    /// does. It is an error if there is no GPU, or without this crate's `cuda` feature.
    ///
    /// ```no_run
    /// use candle_multitask::Rank;
    ///
    /// // Without a launcher, this is the first GPU.
    /// let device = Rank::from_env().unwrap_or_default().cuda_device()?;
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn cuda_device(self) -> Result<Device> {
        let ordinal = self.gpu_among(visible_gpus()?);
        Device::new_cuda(ordinal).map_err(no_usable_gpu)
    }

    fn gpu_among(self, visible: usize) -> usize {
        // With no GPU at all, opening the first gives the driver's own reason.
        self.local_index % visible.max(1)
    }

    /// This rank's consecutive share of `count` items.
    pub(crate) fn share(self, count: usize) -> Range<usize> {
        let start = count * self.index / self.size;
        let end = count * (self.index + 1) / self.size;
        start..end
    }
}

#[cfg(feature = "cuda")]
fn visible_gpus() -> Result<usize> {
    use candle_core::cuda::cudarc::driver::CudaContext;

    let count = CudaContext::device_count().map_err(no_usable_gpu)?;
    Ok(usize::try_from(count).unwrap_or(0))
}

#[cfg(not(feature = "cuda"))]
fn visible_gpus() -> Result<usize> {
    let error = Error::new(ErrorKind::Tensor, "this build has no CUDA support");
    Err(error.with_help("turn on the `cuda` feature of candle-multitask"))
}

fn no_usable_gpu(reason: impl std::fmt::Display) -> Error {
    let cause = format!("there is no usable GPU: {reason}");
    Error::new(ErrorKind::Tensor, cause).with_help("see what `nvidia-smi` says")
}

impl Launcher {
    /// The rank that this launcher has set, if it has set one.
    fn rank(&self, variable: Variables<'_>) -> Result<Option<Rank>> {
        let (Some(index), Some(size)) = (variable(self.index), variable(self.size)) else {
            return Ok(None);
        };
        let rank = Rank::from_str(&format!("{index}/{size}"))
            .map_err(|error| error.within(format!("{} and {}", self.index, self.size)))?;

        let local_index = number(variable, self.local_index)?;
        Ok(Some(
            rank.with_local_index(local_index.unwrap_or(rank.index)),
        ))
    }
}

/// Whether this process was started by hand in the shell of `srun --pty`, which has all the
/// variables of a step although its other tasks have ended.
///
/// The job's name cannot tell, since the tasks of `srun bash -c …` are called `bash` too.
fn is_in_shell_of_srun(variable: Variables<'_>) -> Result<bool> {
    if variable("SLURM_PTY_PORT").is_none() {
        return Ok(false);
    }
    let Some(task) = number(variable, "SLURM_TASK_PID")? else {
        return Ok(true);
    };
    // A further `srun` in that shell hands the port on to its tasks, but not the terminal.
    let input = std::fs::read_link(format!("/proc/{task}/fd/0"));
    let has_terminal = input.map_or(true, |input| input.starts_with("/dev/pts"));
    Ok(has_terminal && task != std::process::id() as usize)
}

/// The whole number in the variable `name`, unless that is unset or empty.
fn number(variable: Variables<'_>, name: &str) -> Result<Option<usize>> {
    let Some(text) = variable(name).filter(|text| !text.trim().is_empty()) else {
        return Ok(None);
    };
    match text.trim().parse() {
        Ok(number) => Ok(Some(number)),
        Err(error) => Err(Error::config(format!("{name} cannot be {text:?}"))
            .with_help("set it to a whole number, or unset it")
            .with_source(error)),
    }
}

/// Reads `INDEX/SIZE`.
impl FromStr for Rank {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((index, size)) = text.split_once('/')
            && let Ok(index) = index.trim().parse()
            && let Ok(size) = size.trim().parse()
        {
            return Self::new(index, size);
        }
        Err(Error::config(format!("{text:?} is no rank"))
            .with_help("write INDEX/SIZE, such as 0/4"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_SRUN: &str = "SLURM_PROCID=9 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=12 SLURM_LOCALID=4";

    /// The rank in an environment that is written as in a shell.
    fn rank(environment: &str) -> Result<Rank> {
        Rank::from_variables(&|name| {
            let mut settings = environment
                .split(' ')
                .filter_map(|text| text.split_once('='));
            let (_, value) = settings.find(|&(set, _)| set == name)?;
            Some(value.to_owned())
        })
    }

    /// The index, the size and the local index.
    fn place(environment: &str) -> [usize; 3] {
        let rank = rank(environment).unwrap();
        [rank.index(), rank.size(), rank.local_index()]
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_the_local_index() {
        let inside_srun = |variables: &str| place(&format!("{IN_SRUN} {variables}"));
        let open_mpi = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_RANK=0";
        assert_eq!(place(IN_SRUN), [9, 12, 4]);
        assert_eq!(inside_srun(open_mpi), [2, 3, 0]);
        assert_eq!(
            inside_srun("PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1"),
            [3, 4, 1]
        );
        assert_eq!(inside_srun("RANK=5 WORLD_SIZE=8 LOCAL_RANK=1"), [5, 8, 1]);
        assert_eq!(inside_srun("RANK=5 WORLD_SIZE=8"), [5, 8, 5]);
        assert_eq!(inside_srun("PMI_RANK=3 PMI_SIZE=4"), [3, 4, 3]);
    }

    #[test]
    fn slurm_gives_the_local_index_when_it_has_set_the_variables_of_mpich() {
        assert_eq!(
            place(&format!("{IN_SRUN} PMI_RANK=9 PMI_SIZE=12")),
            [9, 12, 4]
        );
    }

    #[test]
    fn a_batch_script_without_srun_never_gets_a_share() {
        assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=1"), [0, 1, 0]);
        assert_eq!(place("SLURM_PROCID=0"), [0, 1, 0]);
        assert_eq!(
            rank("SLURM_PROCID=0 SLURM_NTASKS=8").unwrap_err().cause(),
            "the Slurm job has 8 tasks, but this process was not started by srun"
        );
    }

    #[test]
    fn lightning_gives_the_rank_on_its_first_node() {
        let lightning = "LOCAL_RANK=3 NODE_RANK=0 WORLD_SIZE=4";
        assert_eq!(place(lightning), [3, 4, 3]);
        assert_eq!(place(&format!("{IN_SRUN} {lightning}")), [3, 4, 3]);
    }

    #[test]
    fn a_world_size_needs_a_rank_among_as_many() {
        let other_node = "LOCAL_RANK=3 NODE_RANK=1 WORLD_SIZE=8";
        for environment in [
            "WORLD_SIZE=8",
            "WORLD_SIZE=8 LOCAL_RANK=3",
            other_node,
            &format!("{IN_SRUN} {other_node}"),
        ] {
            let error = rank(environment).unwrap_err();
            assert!(error.cause().contains("WORLD_SIZE is 8"), "{environment}");
        }
        assert_eq!(place(&format!("{IN_SRUN} WORLD_SIZE=12")), [9, 12, 4]);
    }

    const FIRST_TASK: &str = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_JOB_NAME=bash";

    #[test]
    fn a_process_in_the_shell_of_srun_is_alone_unless_a_launcher_started_it() {
        let in_shell = |more: &str| place(&format!("{FIRST_TASK} SLURM_PTY_PORT=40000 {more}"));
        assert_eq!(place(FIRST_TASK), [0, 4, 0]);
        assert_eq!(in_shell(""), [0, 1, 0]);
        assert_eq!(in_shell("PMI_RANK=0 PMI_SIZE=4"), [0, 1, 0]);
        assert_eq!(
            in_shell("PMI_RANK=0 PMI_SIZE=4 MPI_LOCALRANKID=0"),
            [0, 4, 0]
        );
        assert_eq!(in_shell("RANK=1 WORLD_SIZE=2"), [1, 2, 1]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_task_that_has_only_inherited_the_port_of_a_shell_takes_its_share() {
        use std::process::{Command, Stdio};

        let mut task = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let variables = format!("SLURM_PTY_PORT=40000 SLURM_TASK_PID={}", task.id());
        let found = rank(&format!("{FIRST_TASK} {variables}"));
        task.wait().unwrap();
        assert_eq!(found.unwrap().size(), 4);
    }

    #[test]
    fn the_local_index_does_not_count_in_equality() {
        let rank = Rank::new(5, 8).unwrap();
        assert_eq!(rank.local_index(), 5);
        assert_eq!(rank.with_local_index(1), rank);
        assert_ne!(Rank::new(5, 9).unwrap(), rank);
    }

    #[test]
    fn an_absent_or_impossible_rank_is_refused() {
        let message = |environment| rank(environment).unwrap_err().to_string();
        assert!(message("").contains("torchrun"));
        assert!(message("RANK=2 WORLD_SIZE=2").contains("WORLD_SIZE"));
        assert!(message("RANK=1 WORLD_SIZE=2 LOCAL_RANK=x").contains("LOCAL_RANK"));
    }

    #[test]
    fn the_local_index_picks_one_of_the_visible_gpus() {
        let rank = Rank::new(11, 16).unwrap().with_local_index(3);
        assert_eq!(rank.gpu_among(8), 3);
        assert_eq!(rank.gpu_among(2), 1);
        assert_eq!(rank.gpu_among(1), 0);
        assert_eq!(rank.gpu_among(0), 0);
        assert_eq!(Rank::default().gpu_among(8), 0);
    }
}
