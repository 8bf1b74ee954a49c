//! Counts the pixels of each class.

use crate::array::Dtype;
use crate::error::Result;
use crate::task::values::Values;

/// Neighbours mostly share a class, so this many are counted at once if they do.
const GROUP: usize = 16;

/// Adding to one counter again and again would stall, so neighbours go to different tables.
const TABLES: usize = 4;

/// Below this many labels, clearing and adding up the tables costs more than they save.
const FEWEST_FOR_TABLES: usize = 4096;

/// Adds each label to its class's count, or to the last count if it is not a class.
pub(crate) fn count_labels(values: &Values, counts: &mut [u64]) -> Result<()> {
    let last = counts.len() - 1;
    let mut add = |label: usize, count: u64| counts[label.min(last)] += count;
    let stored = values.stored();
    if stored.dtype() != Dtype::U8 {
        for_each_stretch(&values.to_labels()?, |_, label, len| {
            add(label as usize, len)
        });
    } else if stored.len() < FEWEST_FOR_TABLES {
        for_each_stretch(stored.bytes(), |_, label, len| add(label.into(), len));
    } else {
        for (label, count) in count_bytes(stored.bytes()).into_iter().enumerate() {
            add(label, count);
        }
    }
    Ok(())
}

/// How often each byte occurs.
fn count_bytes(bytes: &[u8]) -> [u64; 256] {
    let mut tables = [[0; TABLES]; 256];
    for_each_stretch(bytes, |position, byte, len| {
        tables[usize::from(byte)][position % TABLES] += len;
    });
    tables.map(|counts| counts.iter().sum())
}

/// Shows `visit` stretches of equal labels: the position in its group, the label and the length.
#[inline(always)]
fn for_each_stretch<T: Copy + Eq>(labels: &[T], mut visit: impl FnMut(usize, T, u64)) {
    let (groups, rest) = labels.as_chunks::<GROUP>();
    for group in groups {
        if *group == [group[0]; GROUP] {
            visit(0, group[0], GROUP as u64);
            continue;
        }
        for (position, &label) in group.iter().enumerate() {
            visit(position, label, 1);
        }
    }
    for (position, &label) in rest.iter().enumerate() {
        visit(position, label, 1);
    }
}
