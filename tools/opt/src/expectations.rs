//! `--verify-diagnostics`: comments such as `// expected-error@+1 {{text}}`.

use runnel_core::{Diagnostic, Location};

const KEYWORD: &str = "expected-error";

/// The error if no comment expects it, and an error for each comment that expects another.
pub fn compare(name: &str, text: &str, mut error: Option<Diagnostic>) -> Vec<Diagnostic> {
    let mut faults = Vec::new();
    let mut offset = 0;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let comment = line.find("//").and_then(|start| Some(start + line[start..].find(KEYWORD)?));
        if let Some(start) = comment {
            let fault = |message: String| {
                Diagnostic::new(&Location::in_text(name, text, offset + start), message)
            };
            match expectation(&line[start + KEYWORD.len()..], index + 1) {
                None => faults.push(fault(format!("write this as {KEYWORD}@+1 {{{{text}}}}"))),
                Some((line, part)) => {
                    let is_met = |error: &mut Diagnostic| {
                        error.location.position().is_some_and(|position| position.line == line)
                            && error.message.contains(part)
                    };
                    if error.take_if(is_met).is_none() {
                        faults.push(fault(format!("the expected error \"{part}\" did not occur")));
                    }
                }
            }
        }
        offset += line.len();
    }
    error.into_iter().chain(faults).collect()
}

/// The line and the text that a comment on `line` expects.
fn expectation(comment: &str, line: usize) -> Option<(usize, &str)> {
    let (place, rest) = comment.split_once("{{")?;
    let distance = match place.trim() {
        "" => 0,
        "@below" => 1,
        "@above" => -1,
        place => place.strip_prefix('@')?.parse().ok()?,
    };
    Some((line.checked_add_signed(distance)?, rest.rsplit_once("}}")?.0))
}
