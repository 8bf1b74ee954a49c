//! Keeping training data apart from validation data.

const HELD_OUT_WORDS: [&str; 11] = [
    "val",
    "valid",
    "validation",
    "valset",
    "minival",
    "dev",
    "test",
    "testing",
    "testset",
    "eval",
    "evaluation",
];

/// Whether a split's name says that it is not for training.
pub(crate) fn is_held_out(split: &str) -> bool {
    let is_listed = |word: &str| HELD_OUT_WORDS.contains(&&*word.to_lowercase());
    !is_for_training(split) && words(split).into_iter().any(is_listed)
}

fn is_for_training(split: &str) -> bool {
    split.to_lowercase().contains("train")
}

/// A word ends at anything but a letter, and before a capital that follows a small letter.
fn words(name: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for letters in name.split(|character: char| !character.is_alphabetic()) {
        let mut start = 0;
        for (before, (at, letter)) in letters.chars().zip(letters.char_indices().skip(1)) {
            if before.is_lowercase() && letter.is_uppercase() {
                words.push(&letters[start..at]);
                start = at;
            }
        }
        words.push(&letters[start..]);
    }
    words
}
