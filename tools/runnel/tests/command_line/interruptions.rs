//! A full disk, a closed pipe and a kill.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use super::{Folder, INPUTS, Outcome, RUNNEL};

/// A small result, and then one of 64 MiB.
const TWO_RESULTS: &str = "func.func @main() -> (tensor<2xf32>, tensor<16777216xf32>) {
  %small = stablehlo.iota dim = 0 : tensor<2xf32>
  %large = stablehlo.iota dim = 0 : tensor<16777216xf32>
  return %small, %large : tensor<2xf32>, tensor<16777216xf32>
}";

const OLDER: [&str; 2] = ["result0.npy", "result1.npy"];

fn with_older_results() -> Folder {
    let folder = Folder::new();
    folder.write("two.mlir", TWO_RESULTS);
    std::fs::create_dir(folder.path("out")).unwrap();
    OLDER.iter().for_each(|name| folder.write(&format!("out/{name}"), "older"));
    folder
}

fn is_older(folder: &Folder, name: &str) -> bool {
    std::fs::read(folder.path(&format!("out/{name}"))).unwrap() == b"older"
}

#[test]
fn a_full_disk_leaves_every_older_file_as_it_was() {
    let folder = with_older_results();
    for (script, message) in [
        ("ulimit -f 1; $0 run two.mlir --output-dir out", "out/result1.npy: File too large"),
        ("ulimit -f 1; $0 compile two.mlir -o out/result0.npy", "out/result0.npy: File too large"),
        ("ulimit -f 0; $0 run two.mlir --dump-to out", "before.mlir: File too large"),
        ("$0 run two.mlir --output-dir out --stats /dev/full", "/dev/full: No space left"),
        ("$0 run two.mlir > /dev/full", "standard output: No space left"),
    ] {
        let outcome = Outcome::of(folder.command("sh", "-c").args([script, RUNNEL]));
        assert!(outcome.status == Some(1) && outcome.stderr.contains(message), "{outcome:?}");
        assert!(!outcome.stderr.contains("wrote"), "{outcome:?}");
        assert_eq!(folder.list("out"), OLDER);
        assert!(OLDER.iter().all(|name| is_older(&folder, name)));
    }
}

#[test]
fn a_closed_pipe_is_no_fault() {
    let folder = Folder::new();
    for (arguments, status) in [
        (format!("run product.mlir {INPUTS} --summary"), 0),
        (format!("run product.mlir {INPUTS} --dump-ir --verbose --output-dir out"), 0),
        (format!("run product.mlir {INPUTS} --stats /dev/stdout"), 0),
        ("compile product.mlir -o -".into(), 0),
        ("explain product.mlir".into(), 0),
        ("completions zsh".into(), 0),
        ("run absent.mlir".into(), 1),
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = folder.command(RUNNEL, &arguments);
        let ended = command.stderr(writer.try_clone().unwrap()).stdout(writer).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments}");
    }
    assert_eq!(folder.load("out/result0.npy"), [5.0, 50.0]);
}

#[test]
fn a_kill_leaves_no_part_of_a_file() {
    let folder = with_older_results();
    let mut command = folder.command(RUNNEL, "run two.mlir --output-dir out");
    let mut run = command.stdout(Stdio::null()).spawn().unwrap();
    // The draft of the first result appears just before the second is written.
    while folder.list("out") == OLDER && run.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
    std::thread::sleep(Duration::from_millis(2));
    run.kill().unwrap();
    run.wait().unwrap();
    for name in folder.list("out").iter().filter(|name| !is_older(&folder, name)) {
        let file = File::open(folder.path(&format!("out/{name}"))).unwrap();
        let length = file.metadata().unwrap().len();
        assert!([128 + 8, 128 + (64 << 20)].contains(&length), "{name} has {length} bytes");
    }
}
