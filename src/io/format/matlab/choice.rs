//! Choosing one of a file's variables by a task's `key`.

use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// Where `wanted` is among the names of a file's variables. Without it there must be only one.
pub(super) fn position(names: &[&str], wanted: Option<&str>) -> Result<usize> {
    if names.is_empty() {
        return Err(Error::corrupt("the MATLAB file holds no variable"));
    }
    let known = || wording::quoted_list(names);
    let cause = match wanted {
        None if names.len() == 1 => return Ok(0),
        None => format!("the MATLAB file has the variables {}", known()),
        // As in MATLAB, the last of several variables of one name counts.
        Some(wanted) => match names.iter().rposition(|&name| name == wanted) {
            Some(index) => return Ok(index),
            None => format!("the MATLAB file has no {wanted:?}, but {}", known()),
        },
    };
    Err(Error::new(ErrorKind::Missing, cause).with_help("name one of them with the task's \"key\""))
}
