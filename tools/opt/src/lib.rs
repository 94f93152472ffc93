//! The driver of `runnel-opt`, which reads IR, runs passes on it and prints the result.
//!
//! A tool with dialects and passes of its own calls [`main`] with them.

mod command;
mod expectations;

use std::io::{self, Read, Write};
use std::process::ExitCode;

use runnel_core::{Diagnostic, PassManager, parse};
use runnel_core::{Pass, Registry};

use crate::command::Options;

/// Runs the command line of this process with these dialects and passes.
pub fn main(mut registry: Registry, passes: Vec<Pass>) -> ExitCode {
    let options = Options::from_command_line(&passes);
    registry.allow_unregistered_dialects(options.allow_unregistered);
    match run(&registry, &options) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err((path, error)) => {
            eprintln!("{path}: error: {error}");
            ExitCode::FAILURE
        }
    }
}

const SPLIT_MARKER: &str = "// -----";

/// Returns whether every part of the input was accepted, or the file that could not be used.
fn run<'a>(registry: &Registry, options: &'a Options) -> Result<bool, (&'a str, io::Error)> {
    let name = if options.input == "-" { "<stdin>" } else { &options.input };
    let text = read(&options.input).map_err(|error| (name, error))?;
    let mut outputs = Vec::new();
    let mut accepted = true;
    for part in if options.split { split(&text) } else { vec![text] } {
        let (output, error) = match transform(registry, options, name, &part) {
            Ok(output) => (output, None),
            Err(error) => (String::new(), Some(error)),
        };
        let errors = if options.verify_diagnostics {
            expectations::compare(name, &part, error)
        } else {
            error.into_iter().collect()
        };
        errors.iter().for_each(|error| eprintln!("{error}"));
        accepted &= errors.is_empty();
        outputs.push(output);
    }
    let output = outputs.join(&format!("{SPLIT_MARKER}\n"));
    match options.output.as_str() {
        "-" => match io::stdout().write_all(output.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(("<stdout>", error)),
            _ => Ok(accepted),
        },
        _ if !accepted => Ok(false),
        path => std::fs::write(path, output).map(|()| true).map_err(|error| (path, error)),
    }
}

fn read(path: &str) -> io::Result<String> {
    if path != "-" {
        return std::fs::read_to_string(path);
    }
    let mut text = String::new();
    io::stdin().read_to_string(&mut text).map(|_| text)
}

/// The parts between markers. Each starts with blank lines, so that its line numbers are the file's.
fn split(text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.starts_with(SPLIT_MARKER) {
            parts.push(std::mem::replace(&mut part, "\n".repeat(index + 1)));
        } else {
            part += line;
        }
    }
    parts.push(part);
    parts
}

fn transform(
    registry: &Registry,
    options: &Options,
    name: &str,
    text: &str,
) -> Result<String, Diagnostic> {
    let mut module = parse(registry, name, text)?;
    let mut manager = PassManager::new(options.passes.iter().cloned());
    if options.print_after_all {
        manager.after_each_pass(|pass, module| {
            eprint!("// After {}\n{}", pass.name(), module.print(options.print));
        });
    }
    manager.run(&mut module)?;
    Ok(module.print(options.print))
}
