//! Help, completions, the version, colour and suggestions.

use super::{Folder, Outcome, PRODUCT, RUNNEL};

#[test]
fn every_command_has_an_example_and_completions_and_every_flag_is_in_the_manual() {
    let folder = Folder::new();
    let help = folder.succeeds("--help").stdout;
    assert!(help.contains("Example:\n  runnel run "));
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|it| !it.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next());
    let scripts = ["bash", "zsh", "fish"].map(|it| folder.succeeds(&format!("completions {it}")));
    let manual = include_str!("../../../../docs/command-line.md");
    for command in commands.filter(|&command| command != "help") {
        let help = folder.succeeds(&format!("{command} --help")).stdout;
        let examples = help.split("\nExample").nth(1).unwrap_or_default();
        assert!(examples.contains(&format!("  runnel {command}")), "{command} has no example");
        assert!(manual.contains(&format!("`runnel {command}")), "{command} is not in the manual");
        for flag in help.lines().filter_map(|line| line.trim().strip_prefix("--")) {
            let flag = flag.split([' ', '[', '=']).next().unwrap();
            assert!(manual.contains(&format!("--{flag}")), "--{flag} is not in the manual");
            assert!(scripts.iter().all(|script| script.stdout.contains(flag)), "--{flag}");
        }
    }
}

#[test]
fn completions_do_not_take_the_defaults_for_compiling() {
    let mut command = Folder::new().command(RUNNEL, "completions bash");
    let command = command.current_dir("/").env("RUNNEL_FLAGS", "--threads 1");
    assert!(Outcome::of(command).success().stdout.contains("complete -F _runnel"));
}

#[test]
fn the_version_names_llvm_and_the_processor() {
    let version = Folder::new().succeeds("--version").stdout;
    let pattern = r"^runnel \d+\.\d+\.\d+ \(LLVM 22\.\d+\.\d+, for \S+ with \d+-bit vectors\)\n$";
    assert!(regex_lite::Regex::new(pattern).unwrap().is_match(&version), "{version}");
}

#[test]
fn colour_is_for_terminals_and_follows_no_color() {
    let folder = Folder::new();
    assert!(!folder.runnel("run absent.mlir").stderr.contains('\x1B'));
    for (arguments, no_color) in
        ["--help", "run absent.mlir"].iter().flat_map(|it| [(it, ""), (it, "1")])
    {
        let mut terminal = folder.command("script", "--quiet /dev/null --command");
        terminal.arg(format!("\"$RUNNEL\" {arguments}")).env_remove("CLICOLOR");
        terminal.envs([("RUNNEL", RUNNEL), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
        let screen = Outcome::of(terminal.env("NO_COLOR", no_color)).stdout;
        assert_eq!(screen.contains('\x1B'), no_color.is_empty(), "{screen}");
    }
}

#[test]
fn a_slip_gets_a_suggestion() {
    let folder = Folder::new();
    folder.write("p.mlir", PRODUCT.replace("multiply", "mul"));
    for (defaults, arguments, suggestion) in [
        ("", "explian product.mlir", "'explain'"),
        ("", "run product.mlir --memory-limt 1GiB", "'--memory-limit'"),
        ("", "run product.mlir --float stirct", "a similar value exists: 'strict'"),
        ("--memory-limt 1GiB", "run product.mlir", "'--memory-limit'"),
        ("", "run p.mlir", "unknown op 'stablehlo.mul'; did you mean 'stablehlo.multiply'?"),
    ] {
        let outcome = Outcome::of(folder.command(RUNNEL, arguments).env("RUNNEL_FLAGS", defaults));
        assert!(outcome.status != Some(0) && outcome.stderr.contains(suggestion), "{outcome:?}");
    }
}
