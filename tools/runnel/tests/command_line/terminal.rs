//! A long run on a terminal, which `script` provides.

use std::io::{BufReader, Read, Write};
use std::process::Stdio;

use super::{Folder, RUNNEL};

const ENDLESS: &str = "func.func @main() -> tensor<i64> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %last = stablehlo.while(%i = %zero) : tensor<i64> cond {
    %more = stablehlo.compare GE, %i, %zero : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i64>
    %next = stablehlo.add %i, %one : tensor<i64>
    stablehlo.return %next : tensor<i64>
  }
  return %last : tensor<i64>
}";

#[test]
fn a_long_run_shows_a_bar_and_ctrl_c_ends_it_without_a_trace() {
    let folder = Folder::new();
    folder.write("endless.mlir", ENDLESS);
    // If the bar never comes, `timeout` ends the run and the test fails.
    let run =
        "timeout --foreground 60 \"$RUNNEL\" run endless.mlir --output-dir out --stats out/stats";
    let mut command = folder.command("script", "--quiet --return /dev/null --command");
    command.arg(format!("stty cols 100 rows 24; exec {run}"));
    command.envs([("RUNNEL", RUNNEL), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    let mut terminal = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

    let mut screen = BufReader::new(terminal.stdout.take().unwrap()).bytes();
    let mut seen = String::new();
    while !seen.contains("% ") {
        seen.push(screen.next().unwrap_or_else(|| panic!("no bar in {seen:?}")).unwrap().into());
    }
    terminal.stdin.as_ref().unwrap().write_all(b"\x03").unwrap();
    screen.for_each(drop);
    assert_eq!(terminal.wait().unwrap().code(), Some(130));
    assert_eq!(folder.list("out"), [""; 0]);
}
