//! Keeping the names of files, tasks and classes from steering the terminal.

use std::fmt::Display;

/// Whether a terminal may act on this character instead of showing it.
fn steers_terminal(letter: char) -> bool {
    let breaks_line = matches!(letter, '\u{2028}' | '\u{2029}');
    let reorders_text = matches!(
        letter,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    letter.is_control() || breaks_line || reorders_text
}

/// `text` on one line, with each steering character written as in Rust: `\n`, `\u{1b}`.
pub fn line(text: impl Display) -> String {
    let mut escaped = String::new();
    for letter in text.to_string().chars() {
        if steers_terminal(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// The same for text whose line breaks are meant. The names in it must have none of their own.
pub fn lines(text: impl Display) -> String {
    let lines: Vec<String> = text.to_string().split('\n').map(line).collect();
    lines.join("\n")
}

/// JSON of the same meaning, with each steering character written as in JSON: `\u009b`.
pub fn json(json: impl Display) -> String {
    let mut escaped = String::new();
    for letter in json.to_string().chars() {
        // JSON has no bare line break inside a string, and no other steering character outside.
        if steers_terminal(letter) && letter != '\n' {
            escaped += &format!("\\u{:04x}", u32::from(letter));
        } else {
            escaped.push(letter);
        }
    }
    escaped
}
