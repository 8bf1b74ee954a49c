//! Loops compiled once per instruction set, with the best one chosen at run time.
//!
//! No loop here fuses a multiply with an add, so every instruction set gives the same bits.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The f32 values in a vector of the loops that name their own width.
pub(crate) const LANES: usize = 8;

/// Compiles a loop for each instruction set, and runs the best one. It has three forms:
///
/// - `vectorized!(body)` moves what `body` uses into it.
/// - `vectorized!(channels => body)` also compiles `body` for one, two and three channels as
///   constants, which lets a loop over pixels be vectorized.
/// - `vectorized!([row, other] ...)` only lends these mutable slices to either form above, so that
///   they can be used afterwards.
macro_rules! vectorized {
    ([$($lent:ident),+] $($rest:tt)+) => {{
        $(let $lent = &mut *$lent;)+
        $crate::runtime::simd::vectorized!($($rest)+)
    }};
    ($channels:ident => $body:expr) => {
        $crate::runtime::simd::vectorized!(match $channels {
            1 => { let $channels = 1usize; $body }
            2 => { let $channels = 2usize; $body }
            3 => { let $channels = 3usize; $body }
            _ => $body,
        })
    };
    ($body:expr) => {
        $crate::runtime::simd::dispatch(
            #[inline(always)]
            move || $body,
        )
    };
}
pub(crate) use vectorized;

/// Runs `work` with the best instruction set.
///
/// `work` must own what it uses. Behind a reference, a number might change with any store, and so
/// the loop would stay scalar.
#[inline(always)]
pub(crate) fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    fearless_simd::dispatch!(level(), _simd => work())
}

/// The best instruction set that this machine has.
pub(crate) fn level() -> Level {
    static BEST: LazyLock<Level> = LazyLock::new(Level::new);
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    *BEST
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

/// Runs `test` on this thread once for each instruction set that the machine has.
#[cfg(test)]
pub(crate) fn on_every_level(mut test: impl FnMut()) {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_sse2().map(Level::Sse2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_avx2().map(Level::Avx2),
        best.as_avx512().map(Level::Avx512),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best)];
    for level in levels.into_iter().flatten() {
        FORCED.set(Some(level));
        test();
    }
    FORCED.set(None);
}
