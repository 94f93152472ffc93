//! The driver of `runnel-opt`, which reads IR, runs passes on it and prints the result.
//!
//! A tool with dialects and passes of its own adds them to [`registry`] and [`passes`], and
//! calls [`main`]. Later releases keep these three functions, and may add dialects and passes.

mod command;
mod expectations;

use std::process::ExitCode;

use runnel_backend::Extensions;
use runnel_core::limits::MAX_FILE_BYTES;
use runnel_core::{Diagnostic, Module, Pass, PassManager, Registry, decode_text, parse};
use runnel_io::{FileError, StagedFile, print, read_argument, report};

use crate::command::Options;

/// All of Runnel's dialects.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    runnel_stablehlo::register(&mut registry);
    runnel_ein::register(&mut registry);
    runnel_plan::register(&mut registry);
    registry
}

/// All of Runnel's passes.
pub fn passes() -> Vec<Pass> {
    let mut passes = vec![runnel_core::cse(), runnel_core::dce()];
    passes.extend(runnel_stablehlo::passes());
    passes.push(runnel_backend::partition_pass());
    passes.push(runnel_backend::expand_collectives(Default::default()));
    passes.push(runnel_legalize::stablehlo_to_ein(runnel_ein::FloatMode::default()));
    passes.push(runnel_legalize::ein_simplify());
    passes.extend(extended_passes(&Extensions::default()));
    passes.push(runnel_schedule::ein_to_plan(Default::default()));
    passes
}

/// The passes that depend on what plugins add.
fn extended_passes(extensions: &Extensions) -> Vec<Pass> {
    let mut gradient = runnel_gradient::Options::default();
    gradient.custom_gradients = extensions.gradients();
    vec![
        runnel_gradient::vjp_pass(gradient.clone()),
        runnel_gradient::grad_pass(gradient),
        runnel_backend::bind_calls(extensions.calls().clone()),
        runnel_algebra::pass_with(extensions.calls().clone()),
    ]
}

/// Runs the command line of this process with these dialects and passes.
pub fn main(mut registry: Registry, passes: Vec<Pass>) -> ExitCode {
    let options = Options::from_command_line(&registry, &passes);
    registry.allow_unregistered_dialects(options.allow_unregistered);
    match run(&registry, &options) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(FileError { path, source }) => {
            report(format_args!("{}: error: {source}", path.display()));
            ExitCode::FAILURE
        }
    }
}

const SPLIT_MARKER: &str = "// -----";

/// Returns whether every part of the input was accepted, or the file that could not be used.
fn run(registry: &Registry, options: &Options) -> Result<bool, FileError> {
    if let Some(answer) = &options.answer {
        return print(answer).map(|()| true);
    }
    let (name, bytes) = read_argument(&options.input, MAX_FILE_BYTES)?;
    let bytecode = runnel_stablehlo::find_bytecode(&bytes);
    let text = if bytecode.is_some() { Ok("".into()) } else { decode_text(&name, &bytes) };
    let Ok(text) = text.inspect_err(|error| report(error)) else { return Ok(false) };
    let mut outputs = Vec::new();
    let mut accepted = true;
    for part in if options.split { split(&text) } else { vec![text.into_owned()] } {
        let module = match bytecode {
            Some(bytes) => runnel_core::bytecode::read(registry, &name, bytes),
            None => parse(registry, &name, &part),
        };
        let (output, error) = match module.and_then(|module| transform(options, module)) {
            Ok(output) => (output, None),
            Err(error) => (String::new(), Some(error)),
        };
        let errors = if options.verify_diagnostics {
            expectations::compare(&name, &part, error)
        } else {
            error.into_iter().collect()
        };
        errors.iter().for_each(report);
        accepted &= errors.is_empty();
        outputs.push(output);
    }
    let output = outputs.join(&format!("{SPLIT_MARKER}\n"));
    if options.output.as_os_str() == "-" {
        print(output)?;
    } else if accepted {
        StagedFile::write(&options.output, output.as_bytes())?;
    }
    Ok(accepted)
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

fn transform(options: &Options, mut module: Module) -> Result<String, Diagnostic> {
    let mut manager = PassManager::new(options.passes.iter().cloned());
    if options.print_after_all {
        manager.after_each_pass(|pass, module| {
            report(format_args!(
                "// After {}\n{}",
                pass.name(),
                module.print(options.print).trim_end()
            ));
        });
    }
    manager.run(&mut module)?;
    Ok(module.print(options.print))
}
