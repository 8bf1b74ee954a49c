//! Counts pairs of labels that are stored as bytes, as they are in most PNG files.

/// Labels come in large regions, so most blocks of this many pixels hold a single pair.
const BLOCK: usize = 16;

/// Neighbouring pixels go to different copies of a count. With one copy, each addition would wait
/// for the one before it.
const COPIES: usize = 4;

const BYTE_VALUES: usize = 256;

/// The counts of all predictions for one true label.
type Row = [[u32; COPIES]; BYTE_VALUES];

/// How many pixels have one true class and one predicted byte.
pub(super) struct BytePair {
    pub predicted: u8,
    pub truth: u8,
    pub pixels: u64,
}

/// The pairs that occur, less those whose truth is `classes` or more. It is `None` for an image
/// that is too large for the counts.
pub(super) fn count(prediction: &[u8], truth: &[u8], classes: usize) -> Option<Vec<BytePair>> {
    u32::try_from(truth.len()).ok()?;
    let classes = classes.min(BYTE_VALUES);
    // The last row takes all pixels whose truth is ignored.
    let mut table: Vec<Row> = vec![[[0; COPIES]; BYTE_VALUES]; classes + 1];
    let (predicted_blocks, predicted_rest) = prediction.as_chunks::<BLOCK>();
    let (true_blocks, true_rest) = truth.as_chunks::<BLOCK>();
    for (predicted, actual) in predicted_blocks.iter().zip(true_blocks) {
        count_block(&mut table, predicted, actual);
    }
    count_pixels(&mut table, predicted_rest, true_rest);
    Some(pairs(&table[..classes]))
}

#[inline(always)]
fn row_of(table: &mut [Row], truth: u8) -> &mut Row {
    let ignored = table.len() - 1;
    &mut table[usize::from(truth).min(ignored)]
}

#[inline(always)]
fn is_uniform(block: &[u8; BLOCK]) -> bool {
    *block == [block[0]; BLOCK]
}

#[inline(always)]
fn count_block(table: &mut [Row], prediction: &[u8; BLOCK], truth: &[u8; BLOCK]) {
    if !is_uniform(truth) {
        return count_pixels(table, prediction, truth);
    }
    let row = row_of(table, truth[0]);
    if is_uniform(prediction) {
        row[usize::from(prediction[0])][0] += BLOCK as u32;
        return;
    }
    for (pixel, &predicted) in prediction.iter().enumerate() {
        row[usize::from(predicted)][pixel % COPIES] += 1;
    }
}

#[inline(always)]
fn count_pixels(table: &mut [Row], prediction: &[u8], truth: &[u8]) {
    for (pixel, (&predicted, &actual)) in prediction.iter().zip(truth).enumerate() {
        row_of(table, actual)[usize::from(predicted)][pixel % COPIES] += 1;
    }
}

fn pairs(table: &[Row]) -> Vec<BytePair> {
    let mut pairs = Vec::new();
    for (truth, row) in (0..=u8::MAX).zip(table) {
        for (predicted, copies) in (0..=u8::MAX).zip(row) {
            if *copies != [0; COPIES] {
                pairs.push(BytePair {
                    predicted,
                    truth,
                    pixels: copies.iter().copied().map(u64::from).sum(),
                });
            }
        }
    }
    pairs
}
