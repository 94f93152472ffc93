//! What is too large or too deep is refused, however little memory there is.

use std::fs::File;

use zip::CompressionMethod;

use super::inputs::npy;
use super::{Folder, INPUTS, Outcome, PRINTED, RUNNEL};

impl Folder {
    /// Runs the command with 256 MiB of address space beyond its own code.
    fn confined(&self, arguments: &str) -> Outcome {
        let kibibytes = (std::fs::metadata(RUNNEL).unwrap().len() >> 10) + (256 << 10);
        let script = format!("ulimit -v {kibibytes}; exec \"$0\" {arguments}");
        Outcome::of(self.command("sh", "-c").args([&script, RUNNEL]))
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, reason: &str) {
        let outcome = self.confined(arguments);
        assert!(outcome.status == Some(1) && outcome.stderr.contains(reason), "{outcome:?}");
    }
}

fn identity(ty: &str) -> String {
    format!("func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}")
}

#[test]
fn a_program_runs_in_little_address_space() {
    let folder = Folder::new();
    let outcome = folder.confined(&format!("run product.mlir {INPUTS} --threads 8"));
    assert_eq!(outcome.success().stdout, PRINTED);
    folder.write("p.mlir", identity(&format!("tensor<{}f32>", "1x".repeat(64))));
    assert!(
        folder.confined("run p.mlir --random-inputs").success().stdout.contains(&"[".repeat(64))
    );
}

#[test]
fn a_program_past_a_limit_is_refused() {
    let folder = Folder::new();
    let call =
        |from| format!("func.func @f{from}() {{ call @f{}() : () -> ()\nreturn }}\n", from + 1);
    let calls = (0..1000).map(call).collect::<String>() + "func.func @f1000() { return }";
    for (text, reason) in [
        (
            identity(&format!("tensor<{}f32>", "1x".repeat(65))),
            "65 dimensions, and the limit is 64",
        ),
        (identity("tensor<4294967296x4294967296xi8>"), "overflows 64 bits"),
        (identity("tensor<99999999999999999999xi8>"), "too large a number"),
        (identity("tensor<1073741824xf32>"), "the inputs 4 GiB"),
        (identity(&"tuple<".repeat(1_000_000)), "nested more than 128 deep"),
        ("module {".repeat(1_000_000), "nested more than 128 deep"),
        (calls.replace("@f0(", "@main("), "nested too deep"),
    ] {
        folder.write("p.mlir", text);
        folder.refuses("run p.mlir --random-inputs", reason);
    }
    folder.write("r.rules", format!("rule deep needs fast: {}x = x", "-".repeat(1_000_000)));
    folder.refuses("explain product.mlir --rules r.rules", "r.rules:1:");
}

#[test]
fn a_file_past_its_limit_is_refused() {
    let folder = Folder::new();
    File::create(folder.path("sparse")).unwrap().set_len(5 << 30).unwrap();
    folder.refuses("run sparse", "sparse: the file is larger than the limit of 4 GiB");
    folder.refuses("run - < sparse", "<stdin>: the file is larger than the limit of 4 GiB");
    folder.refuses("replay sparse", "larger than the limit");
    folder.refuses("run product.mlir --rules /dev/zero", "larger than the limit of 4 MiB");
    folder.refuses("run product.mlir --input /dev/zero --input v.npy", "not a .npy file");
}

#[test]
fn a_header_that_promises_too_much_allocates_nothing() {
    let folder = Folder::new();
    folder.write("p.mlir", identity("tensor<?x?xf32>"));
    for shape in ["30000, 30000", "4294967296, 4294967296"] {
        folder.write("a.npy", npy(1, "<f4", false, shape, &[0; 64]));
        folder.archive("a.npz", CompressionMethod::Deflated, &[("x", "a.npy")]);
        folder.refuses("run p.mlir --input a.npy", "a.npy: the .npy file is truncated");
        folder.refuses("run p.mlir --input a.npz", "a.npz[x]: the .npy file is truncated");
    }
    folder.write("a.npy", b"\x93NUMPY\x02\0\xFF\xFF\xFF\xFF");
    folder.refuses("run p.mlir --input a.npy", "header is malformed");
}

#[test]
fn running_out_of_memory_is_an_error_and_no_signal() {
    let folder = Folder::new();
    // It can be read, but there is no room to decode it.
    let mut file = File::create(folder.path("p.mlir")).unwrap();
    std::io::Write::write_all(&mut file, b"//\r").unwrap();
    file.set_len(200 << 20).unwrap();
    folder.refuses("run p.mlir", "out of memory");
}
