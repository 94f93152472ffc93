//! What one `--input` stands for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runnel::{Error, Result};

use super::literal::Literal;
use super::parameters::Parameters;
use super::stored::{self, Contents, Stored};
use crate::program::unreadable;

/// One array or typed value.
pub struct Given {
    /// What messages call it.
    pub label: String,
    /// The parameter that it names.
    pub parameter: Option<usize>,
    pub source: Source,
}

pub enum Source {
    Typed(Literal),
    Stored(Stored),
}

/// The inputs in `word`, which is a value or a file, perhaps after `NAME=`.
pub fn parse(word: &OsStr, parameters: &Parameters<'_>) -> Result<Vec<Given>> {
    let (parameter, word) = split_name(word, parameters)?;
    let (path, label) = (Path::new(word), word.to_string_lossy().into_owned());
    let source = match Literal::parse(&label) {
        Ok(literal) => Source::Typed(literal),
        Err(why) if label.starts_with(['[', '(']) && !path.exists() => {
            return Err(Error::Options(format!("in the input {label}: {why}")));
        }
        Err(_) => match (stored::open(path).map_err(Error::at(path))?, parameter) {
            (Contents::Array(array), _) => Source::Stored(array),
            (Contents::Archive(arrays), None) => return Ok(members(&label, arrays, parameters)),
            (Contents::Archive(arrays), Some(_)) => {
                let several = |_| unreadable(path)("after NAME=, an archive must hold one array");
                let [(_, only)] = <[_; 1]>::try_from(arrays).map_err(several)?;
                Source::Stored(only)
            }
        },
    };
    Ok(vec![Given { label, parameter, source }])
}

fn split_name<'w>(
    word: &'w OsStr,
    parameters: &Parameters<'_>,
) -> Result<(Option<usize>, &'w OsStr)> {
    let bytes = word.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=');
    // Folders are often called such things as `rate=0.1`.
    let Some(equals) = equals.filter(|_| !Path::new(word).exists()) else {
        return Ok((None, word));
    };
    let name = String::from_utf8_lossy(&bytes[..equals]);
    let index = parameters.find(&name).ok_or_else(|| {
        unreadable(word)(format!("there is no such file, and {}", parameters.unknown(&name)))
    })?;
    Ok((Some(index), OsStr::from_bytes(&bytes[equals + 1..])))
}

/// The arrays of an archive: by name if any is named after a parameter, and otherwise in order.
fn members(
    archive: &str,
    mut arrays: Vec<(String, Stored)>,
    parameters: &Parameters<'_>,
) -> Vec<Given> {
    // `np.savez` calls its positional arguments so, and stores them after the others.
    let position = |key: &str| key.strip_prefix("arr_")?.parse::<usize>().ok();
    arrays.sort_by_key(|(key, _)| position(key).unwrap_or(usize::MAX));
    let found: Vec<_> = arrays.iter().map(|(key, _)| parameters.find(key)).collect();
    let by_name = found.iter().any(Option::is_some);
    let (mut given, mut unknown) = (Vec::new(), Vec::new());
    for ((key, array), parameter) in arrays.into_iter().zip(found) {
        let label = format!("{archive}[{key}]");
        if parameter.is_none() && position(&key).is_none() {
            unknown.push(key);
            if by_name {
                continue;
            }
        }
        given.push(Given { label, parameter, source: Source::Stored(array) });
    }
    if !unknown.is_empty() && (by_name || given.len() > 1) {
        let what = if by_name { "are not used" } else { "are taken in this order" };
        let keys = unknown.join(", ");
        runnel_io::report(format!(
            "note: these arrays of {archive} name no argument, and {what}: {keys}"
        ));
    }
    given
}
