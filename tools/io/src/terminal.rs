//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use crate::FileError;

const LABELS: [(&str, Style); 2] = [
    ("error:", AnsiColor::Red.on_default().bold()),
    ("note:", AnsiColor::Cyan.on_default().bold()),
];

/// Writes to standard output. A reader that has stopped reading is no fault.
pub fn print(text: impl Display) -> Result<(), FileError> {
    let mut output = io::stdout().lock();
    let written = write!(output, "{text}").and_then(|()| output.flush());
    allow_closed_pipe(written).map_err(FileError::at("standard output"))
}

/// The outcome of a write, as a success if all that failed is that its reader has stopped reading.
pub fn allow_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Writes a message to standard error. On a terminal its labels are in colour, unless `NO_COLOR`
/// is set.
pub fn report(message: impl Display) {
    let mut text = message.to_string();
    if AutoStream::choice(&io::stderr()) != ColorChoice::Never {
        text = text.lines().map(coloured).collect::<Vec<_>>().join("\n");
    }
    // There is nowhere to tell of a failure.
    _ = writeln!(io::stderr(), "{text}");
}

/// The line with colour on the label at its start, or after its location.
fn coloured(line: &str) -> String {
    let starts = std::iter::once(0).chain(line.find(": ").map(|end| end + 2));
    for (before, rest) in starts.map(|start| line.split_at(start)) {
        for (label, style) in LABELS {
            if let Some(after) = rest.strip_prefix(label) {
                return format!("{before}{style}{label}{style:#}{after}");
            }
        }
    }
    line.into()
}
