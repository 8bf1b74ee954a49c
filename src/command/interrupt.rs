//! Removing unfinished files when a signal ends the command.

use std::ffi::c_int;
use std::sync::Mutex;
use std::{fs, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

const ENDING_SIGNALS: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

/// Locked from the arrival of a signal until the process has died by it.
static DYING: Mutex<()> = Mutex::new(());

/// Starts a thread that waits for a signal, removes unfinished files, and dies by that signal.
///
/// If that cannot be set up, signals still end the command, and only the tidying is lost.
pub fn watch() {
    let Some(ignored) = IgnoredSignals::of_this_process() else {
        return;
    };
    // The signals are caught only once the thread runs. Otherwise nothing might act on them.
    let _ = thread::Builder::new().spawn(move || {
        // `nohup` and a script's `&` have a command ignore signals, so that it outlives them.
        let heeded = ENDING_SIGNALS
            .into_iter()
            .filter(|&signal| !ignored.contains(signal));
        if let Ok(mut signals) = Signals::new(heeded)
            && let Some(signal) = signals.forever().next()
        {
            tidy_and_die(signal);
        }
    });
}

/// Never returns if a signal has arrived.
///
/// Work whose file was removed may fail, and that must not become the command's exit status.
pub fn wait_if_interrupted() {
    drop(DYING.lock());
}

fn tidy_and_die(signal: c_int) {
    let _dying = DYING.lock();
    candle_multitask::remove_unfinished_files();
    // A shell stops a loop or a script only if the command died by the signal itself.
    let _ = emulate_default_handler(signal);
}

/// A set of signals, in which signal `n` is bit `n - 1`.
struct IgnoredSignals(u128);

impl IgnoredSignals {
    /// Asks `/proc`, because asking `sigaction` takes unsafe code.
    fn of_this_process() -> Option<Self> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let digits = status
            .lines()
            .find_map(|line| line.strip_prefix("SigIgn:"))?;
        u128::from_str_radix(digits.trim(), 16).ok().map(Self)
    }

    fn contains(&self, signal: c_int) -> bool {
        let bit = 1 << (signal - 1);
        self.0 & bit != 0
    }
}
