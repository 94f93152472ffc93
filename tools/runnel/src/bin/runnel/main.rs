//! The `runnel` command.

mod about;
mod devices;
mod explain;
mod gradient;
mod inputs;
mod outputs;
mod program;
mod progress;
mod run;
mod show;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use runnel::{Agreement, Client, Error, Flags, Options, Result, Snapshot};

use crate::gradient::Gradient;
use crate::inputs::Inputs;
use crate::outputs::Outputs;
use crate::program::Program;

/// Compiles and runs StableHLO, reordered and streamed to stay under a memory limit.
#[derive(Parser)]
#[command(name = "runnel", version = about::version(), args_override_self = true)]
#[command(after_help = "RUNNEL_FLAGS holds defaults for the flags on compiling, devices and dumps.

Example:
  runnel run f.mlir --input x.npy --input v.npy --output-dir out")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a program and run it
    Run(run::Run),
    /// Run @main, or else every function without arguments, and evaluate the check ops
    Check(Check),
    /// Show what was rewritten and streamed, and the cost before and after
    Explain(explain::Explain),
    /// Compile a program to an .rnl file
    Compile(Compile),
    /// Run a snapshot again, and fail if the results differ
    Replay(Replay),
    /// List the back ends and their devices
    Devices(devices::Devices),
    /// Print completions for a shell
    Completions(about::Completions),
}

/// The program of a command.
#[derive(Args)]
struct Subject {
    /// StableHLO or an .rnl file; - is standard input
    file: PathBuf,
    /// The function to use [default: main, or the only public one]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
}

impl Subject {
    /// The program, and its options once the flags have changed them.
    fn open(&self, flags: &Flags) -> Result<(Program, Options)> {
        let program = Program::read(&self.file)?;
        let mut options = flags.options(program.options())?;
        let entry = self.entry.as_deref().map(|name| name.trim_start_matches('@').into());
        options.entry = entry.or(options.entry);
        Ok((program, options))
    }
}

#[derive(Args)]
#[command(after_help = "Example:
  runnel check test.mlir --backend interpreter")]
struct Check {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    flags: Flags,
}

impl Check {
    fn execute(&self) -> Result<()> {
        let (program, options) = self.subject.open(&self.flags)?;
        let module = program.module()?;
        let devices = module.parallel_processes().max(options.grid.processes());
        Client::new(self.flags.client_options(devices)?).check(&module, &options)
    }
}

#[derive(Args)]
#[command(after_help = "Inputs are needed only to fix dynamic shapes.

Example:
  runnel compile f.mlir -o f.rnl --memory-limit 256MiB --target-cpu x86-64-v3")]
struct Compile {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    gradient: Gradient,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "OUT.rnl")]
    output: PathBuf,
    #[command(flatten)]
    samples: Inputs,
    #[command(flatten)]
    flags: Flags,
}

impl Compile {
    fn execute(&self) -> Result<()> {
        let (program, mut options) = self.subject.open(&self.flags)?;
        let module = program.module()?;
        self.samples.sample(&module, &mut options)?;
        let client = self.flags.client_options(1)?;
        let module = self.gradient.of(module, &options, &client)?;
        let rnl = Client::new(client).compile_to_rnl(&module, &options)?;
        let outputs = Outputs::new()?;
        outputs.write(&self.output, |out| out.write_all(&rnl))?;
        outputs.commit()
    }
}

#[derive(Args)]
#[command(after_help = "Example:
  runnel replay f.snapshot --repeat 10")]
struct Replay {
    /// A file written by --dump-snapshots; - is standard input
    snapshot: PathBuf,
    /// How many times to run
    #[arg(long, value_name = "R", default_value = "1")]
    repeat: std::num::NonZeroUsize,
    /// The error to allow in floats, as a fraction of a result's largest magnitude
    /// [default: none for the same build, processor and options, and otherwise rounding]
    #[arg(long, value_name = "FRACTION")]
    tolerance: Option<f64>,
    #[command(flatten)]
    flags: Flags,
}

impl Replay {
    fn execute(&self) -> Result<()> {
        let (name, bytes) =
            runnel_io::read_argument(&self.snapshot, runnel_exec::machine_memory())?;
        let snapshot = Snapshot::from_bytes(&bytes).map_err(program::unreadable(&name))?;
        let options = self.flags.options(snapshot.options()?)?;
        let client = Client::new(self.flags.client_options(options.grid.processes())?);
        let how = match snapshot.replay(&client, &options, self.repeat.get(), self.tolerance)? {
            Agreement::Rounding(error) => format!("within rounding (off by {error:.1e})"),
            _ => "bit for bit".into(),
        };
        print(format_args!("the results match the snapshot {how}; runs: {}\n", self.repeat))
    }
}

fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(runnel_io::print(text)?)
}

/// The command line, with the words of `RUNNEL_FLAGS` ahead of the flags that override them.
fn command_line() -> Result<Vec<OsString>> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let all = Arguments::command();
    let chosen = words.get(1).and_then(|name| all.find_subcommand(name));
    if chosen.is_some_and(|command| {
        command.get_groups().any(|group| Some(group.get_id()) == Flags::group_id().as_ref())
    }) {
        let defaults = std::env::var_os("RUNNEL_FLAGS").unwrap_or_default();
        let defaults = defaults.to_str().ok_or_else(|| Error::Options("it is not UTF-8".into()))?;
        let defaults = Flags::split(defaults)?;
        Flags::parse(&defaults)?;
        words.splice(2..2, defaults.into_iter().map(OsString::from));
    }
    Ok(words)
}

fn execute() -> ExitCode {
    let fail = |message: String, status| {
        runnel_io::report(message);
        ExitCode::from(status)
    };
    let arguments = match command_line() {
        Ok(words) => Arguments::parse_from(words),
        Err(error) => return fail(format!("error: in RUNNEL_FLAGS: {error}"), 2),
    };
    let outcome = match arguments.command {
        Command::Run(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Explain(command) => command.execute(),
        Command::Compile(command) => command.execute(),
        Command::Replay(command) => command.execute(),
        Command::Devices(command) => command.execute(),
        Command::Completions(command) => command.execute(Arguments::command()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error @ (Error::Options(_) | Error::Runtime(runnel::RuntimeError::Assignment(_)))) => {
            fail(error.render(), 2)
        }
        Err(error) => fail(error.render(), 1),
    }
}

#[global_allocator]
static ALLOCATOR: runnel_io::WatchedAllocator = runnel_io::WatchedAllocator;

fn main() -> ExitCode {
    runnel_io::run_command(execute, "lower --memory-limit or --threads, or raise ulimit -v")
}
