//! The command line.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use runnel_backend::{ExtensionError, Extensions};
use runnel_core::{Pass, PrintOptions, Registry, did_you_mean};

const NAME: &str = "runnel-opt";

pub struct Options {
    /// What to print instead of reading any input.
    pub answer: Option<String>,
    pub input: PathBuf,
    pub output: PathBuf,
    pub passes: Vec<Pass>,
    pub split: bool,
    pub verify_diagnostics: bool,
    pub allow_unregistered: bool,
    pub print_after_all: bool,
    pub print: PrintOptions,
}

impl Options {
    /// Exits with status 2 if the call is wrong.
    pub fn from_command_line(registry: &Registry, known: &[Pass]) -> Self {
        let mut command = command(known);
        if let Some(name) = repeated_flag(&command) {
            runnel_io::report(format!(
                "error: the pass '{name}' has a name that is already registered"
            ));
            std::process::exit(2);
        }
        let matches = command.get_matches_mut();
        let known = with_plugins(known, &matches).unwrap_or_else(|error| {
            runnel_io::report(format!("error: {error}"));
            std::process::exit(1)
        });
        let passes = chosen_passes(&known, &matches)
            .unwrap_or_else(|message| command.error(ErrorKind::InvalidValue, message).exit());
        let path = |name| matches.get_one::<PathBuf>(name).cloned().unwrap_or_default();
        let mut print = PrintOptions::default();
        print.generic = matches.get_flag("mlir-print-op-generic");
        print.locations = matches.get_flag("mlir-print-debuginfo");
        let completions = matches.get_one::<Shell>("completions").map(|&shell| {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, NAME, &mut script);
            String::from_utf8_lossy(&script).into_owned()
        });
        Self {
            answer: completions
                .or_else(|| matches.get_flag("show-dialects").then(|| registry.reference())),
            input: path("FILE"),
            output: path("output"),
            passes,
            split: matches.get_flag("split-input-file"),
            verify_diagnostics: matches.get_flag("verify-diagnostics"),
            allow_unregistered: matches.get_flag("allow-unregistered-dialect"),
            print_after_all: matches.get_flag("mlir-print-ir-after-all"),
            print,
        }
    }
}

fn command(passes: &[Pass]) -> Command {
    let long = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let flag = |name, help| long(name, help).action(ArgAction::SetTrue);
    let pass_flag = |pass: &Pass| {
        let flag = long(pass.name(), pass.description()).action(ArgAction::Append);
        let flag =
            flag.default_missing_value("").help_heading("Passes, which run in the order given");
        if pass.takes_options() {
            flag.num_args(0..=1).require_equals(true).value_name("OPTIONS")
        } else {
            flag.num_args(0)
        }
    };
    Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Reads IR, verifies it, runs passes on it and prints the result")
        .after_help("Example:\n  runnel-opt f.mlir --stablehlo-to-ein --ein-simplify --algebra")
        .args([
            Arg::new("FILE")
                .value_parser(value_parser!(PathBuf))
                .default_value("-")
                .help("The input, or - for standard input"),
            long("output", "Where to write the result")
                .short('o')
                .value_parser(value_parser!(PathBuf))
                .value_name("FILE")
                .default_value("-"),
            long(
                "pass-pipeline",
                "Passes between commas, such as 'inline,specialize{OPTIONS},cse'",
            )
            .value_name("PIPELINE")
            .action(ArgAction::Append),
            long("plugin", "A shared library of custom calls, which must be trusted")
                .value_name("LIB")
                .value_parser(value_parser!(PathBuf))
                .action(ArgAction::Append),
            flag("split-input-file", "Treat each part between lines of '// -----' on its own"),
            flag("verify-diagnostics", "Compare the errors with the 'expected-error' comments"),
            flag("allow-unregistered-dialect", "Accept ops of unknown dialects in generic syntax"),
            flag("mlir-print-op-generic", "Print every op in generic syntax"),
            flag("mlir-print-debuginfo", "Print each op's location"),
            flag("mlir-print-ir-after-all", "Print the IR to standard error after each pass"),
            flag("show-dialects", "Print a reference of every op, in Markdown"),
            long("completions", "Print completions for a shell")
                .value_name("SHELL")
                .value_parser(value_parser!(Shell)),
        ])
        .args(passes.iter().map(pass_flag))
}

fn repeated_flag(command: &Command) -> Option<&str> {
    let mut seen = HashSet::from(["help", "version"]);
    command.get_arguments().filter_map(Arg::get_long).find(|name| !seen.insert(name))
}

/// `known`, in which the passes that can use the plugins' calls do.
fn with_plugins(known: &[Pass], matches: &ArgMatches) -> Result<Vec<Pass>, ExtensionError> {
    let Some(mut paths) = matches.get_many::<PathBuf>("plugin") else { return Ok(known.into()) };
    let mut extensions = Extensions::default();
    paths.try_for_each(|path| extensions.load_plugin(path))?;
    let extended = crate::extended_passes(&extensions);
    let own =
        |pass: &Pass| extended.iter().find(|it| it.name() == pass.name()).unwrap_or(pass).clone();
    Ok(known.iter().map(own).collect())
}

fn chosen_passes(known: &[Pass], matches: &ArgMatches) -> Result<Vec<Pass>, String> {
    let occurrences = |name| {
        let positions = matches.indices_of(name).into_iter().flatten();
        positions.zip(matches.get_many::<String>(name).into_iter().flatten())
    };
    let mut chosen = Vec::new();
    for name in known.iter().map(Pass::name) {
        chosen.extend(
            occurrences(name).map(|(position, options)| (position, name, options.as_str())),
        );
    }
    for (position, pipeline) in occurrences("pass-pipeline") {
        chosen
            .extend(steps(pipeline)?.into_iter().map(|(name, options)| (position, name, options)));
    }
    chosen.sort_by_key(|&(position, ..)| position);
    let configure = |(_, name, options)| {
        let pass = known.iter().find(|pass| pass.name() == name);
        let pass = pass.ok_or_else(|| {
            format!("there is no pass '{name}'{}", did_you_mean(name, known.iter().map(Pass::name)))
        })?;
        pass.configured(options).ok_or_else(|| format!("the pass '{name}' takes no options"))
    };
    chosen.into_iter().map(configure).collect()
}

/// The names and options in a pipeline. Every pass runs on the module, so MLIR's
/// `builtin.module(...)` and `func.func(...)` only group.
fn steps(pipeline: &str) -> Result<Vec<(&str, &str)>, String> {
    let malformed = || format!("the pipeline '{pipeline}' is malformed");
    let mut steps = Vec::new();
    let mut open_groups = 0usize;
    let mut rest = pipeline;
    while !rest.is_empty() {
        let (name, after) = rest.split_at(rest.find([',', '(', ')', '{']).unwrap_or(rest.len()));
        let (name, mut options) = (name.trim(), "");
        rest = after.get(1..).unwrap_or_default();
        match after.chars().next() {
            Some('(') if matches!(name, "builtin.module" | "func.func") => {
                open_groups += 1;
                continue;
            }
            Some('(') => return Err(malformed()),
            Some(')') => open_groups = open_groups.checked_sub(1).ok_or_else(malformed)?,
            Some('{') => (options, rest) = rest.split_once('}').ok_or_else(malformed)?,
            _ => {}
        }
        if !name.is_empty() {
            steps.push((name, options));
        }
    }
    if open_groups == 0 { Ok(steps) } else { Err(malformed()) }
}
