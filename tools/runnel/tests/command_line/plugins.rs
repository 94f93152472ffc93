//! Shared libraries that `--plugin` loads: the examples, and ones that are faulty.

use std::fs;

use crate::{Folder, INPUTS, Outcome, PRINTED};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/plugins");

impl Folder {
    /// A folder with a copy of the examples, of which `names` have been built.
    fn with_plugins(names: &[&str]) -> Self {
        let folder = Self::new();
        for entry in fs::read_dir(EXAMPLES).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        names.iter().for_each(|name| folder.build(name));
        folder
    }

    fn build(&self, name: &str) {
        let arguments = format!("-std=c11 -O1 -Wall -Werror -shared -fPIC {name}.c -o {name}.so");
        Outcome::of(&mut self.command("cc", &arguments)).success();
    }

    /// Builds `changed.so` from an example in which `from` has become `to`.
    fn build_changed(&self, name: &str, from: &str, to: &str) {
        let source = self.read(&format!("{name}.c"));
        assert!(source.contains(from), "{from}");
        self.write("changed.c", source.replace(from, to));
        self.build("changed");
    }

    /// Points whose coordinates are 0 or 1, in `p.npy` and `q.npy`.
    fn save_points(&self) {
        self.save("p.npy", &[2000, 3], |at| (at / 3 % 2) as f64);
        self.save("q.npy", &[3000, 3], |at| f64::from(at % 3 == 0));
    }
}

const DISTANCES: &str = "--input p.npy --input q.npy --memory-limit 1MiB";
const TOTAL: &str = "result0: tensor<f32>\n9000000.0\n";

#[test]
fn a_call_in_c_streams_and_its_errors_are_located() {
    let folder = Folder::with_plugins(&["sqdist"]);
    folder.save_points();
    let run = format!("run distances.mlir {DISTANCES}");
    assert_eq!(folder.succeeds(&format!("{run} --plugin sqdist.so")).stdout, TOTAL);
    let unknown = folder.fails(&run, 1);
    assert!(unknown.starts_with("distances.mlir:3:8: error:") && unknown.contains("@sqdist"));

    folder.write("wide.mlir", folder.read("distances.mlir").replace("f32", "f64"));
    let wide = folder.fails("run wide.mlir --random-inputs --plugin sqdist.so", 1);
    assert!(wide.starts_with("wide.mlir:3:8: error:") && wide.ends_with("must be f32"), "{wide}");

    folder.build_changed("sqdist", "out[i * m + j] = sum;", "if (out && sum) return \"no luck\";");
    assert_eq!(
        folder.fails(&format!("{run} --plugin changed.so"), 1),
        "distances.mlir:3:8: error: the custom call @sqdist failed: no luck"
    );
}

#[test]
fn a_call_in_c_gives_its_own_gradient() {
    let folder = Folder::with_plugins(&["sqdist"]);
    folder.save_points();
    let inputs = "--input p.npy --input q.npy";
    folder.succeeds(&format!(
        "run distances.mlir {inputs} --grad --plugin sqdist.so --output-dir out"
    ));
    assert!(folder.load("out/result0.npy") == [-6e3, 0.0, 0.0, 0.0, 6e3, 6e3].repeat(1000));
    assert!(folder.load("out/result1.npy") == [2e3, -2e3, -2e3].repeat(3000));
}

#[test]
fn stored_files_name_calls_and_back_ends_but_load_no_library() {
    let folder = Folder::with_plugins(&["sqdist", "toy"]);
    folder.save_points();
    folder.succeeds("compile distances.mlir -o d.rnl --memory-limit 1MiB --plugin sqdist.so");
    let run = format!("run d.rnl {DISTANCES}");
    let loaded = folder.succeeds(&format!("{run} --plugin sqdist.so --verbose"));
    assert!(loaded.stdout == TOTAL && loaded.stderr.contains("loaded the compiled code"));
    assert!(folder.fails(&run, 1).contains("@sqdist"));

    let flags = "--backend toy --fallback cpu --dump-to dumps --dump-snapshots";
    folder.succeeds(&format!("run product.mlir {INPUTS} --plugin toy.so {flags}"));
    let snapshot = folder.list("dumps").into_iter().find(|it| it.ends_with(".snapshot")).unwrap();
    assert!(folder.fails(&format!("replay dumps/{snapshot}"), 2).contains("no back end 'toy'"));
    folder.succeeds(&format!("replay dumps/{snapshot} --plugin toy.so"));
}

#[test]
fn a_faulty_plugin_is_named_with_its_fault() {
    let folder = Folder::with_plugins(&["gemm", "toy"]);
    let fault = |flags: &str, name: &str, reason: &str| {
        let message = folder.fails(&format!("devices {flags} --plugin {name}"), 1);
        let start = format!("error: cannot load the plugin {name}: ");
        assert!(message.starts_with(&start) && message.contains(reason), "{message}");
    };
    fault("", "absent.so", "No such file");
    fault("", "gemm.c", "ELF");
    fault("--plugin gemm.so", "gemm.so", "@gemm: the name is registered already");
    fault("--plugin toy.so", "toy.so", "'toy': the name is registered already");
    for (example, from, to, reason) in [
        ("gemm", "*runnel_plugin(", "*other(", "no function `runnel_plugin`"),
        ("gemm", "{RUNNEL_PLUGIN_VERSION,", "{7,", "version 7 of the interface"),
        ("gemm", "return &plugin;", "return plugin.size ? NULL : &plugin;", "declined to start"),
        ("gemm", ".size = sizeof call", ".size = offsetof(RunnelCall, run)", "no function `run`"),
        ("gemm", "= \"m,n\"", "= \"k\"", "@gemm: to be sliced along `k`"),
        ("toy", ".name = \"toy\"", ".name = \"cpu\"", "'cpu': the name is registered already"),
        ("toy", ", .free_buffer = release", "", "'toy' has no function `free_buffer`"),
    ] {
        folder.build_changed(example, from, to);
        fault("", "changed.so", reason);
    }
}

#[test]
fn a_struct_may_be_shorter_or_longer_than_runnel_knows() {
    let folder = Folder::with_plugins(&[]);
    // The faulty shapes lie beyond the size that is given, and so are not read.
    let call =
        ".size = sizeof call, .name = \"gemm\", .run = gemm, .check = check,\n    .shapes = \"(";
    let shorter = call.replace("sizeof call", "offsetof(RunnelCall, shapes)") + "(((";
    folder.build_changed("gemm", call, &shorter);
    assert!(folder.succeeds("devices --plugin changed.so").stdout.contains("@gemm"));
    let field = "const char *gradient;";
    let header = folder.read("runnel_plugin.h").replace(field, &format!("{field} int later[9];"));
    folder.write("runnel_plugin.h", header);
    folder.build("gemm");
    assert!(folder.succeeds("devices --plugin gemm.so").stdout.contains("@gemm"));
}

/// The result of `layer.mlir` with `flags`.
fn layer(folder: &Folder, flags: &str) -> Vec<f64> {
    folder.save("a.npy", &[256, 512], |at| (at % 5) as f64 / 64.0);
    folder.save("w.npy", &[512, 128], |at| (at % 7) as f64 / 64.0 - 0.046875);
    folder.save("b.npy", &[256, 128], |at| (at % 3) as f64);
    let inputs = "--input a.npy --input w.npy --input b.npy";
    folder.succeeds(&format!("run layer.mlir {inputs} --output-dir out {flags}"));
    folder.load("out/result0.npy")
}

#[test]
fn a_rule_brings_in_a_library() {
    let folder = Folder::with_plugins(&["gemm"]);
    let flags = "--plugin gemm.so --rules gemm.rules";
    let explanation = folder.succeeds(&format!("explain layer.mlir {flags}")).stdout;
    assert!(
        explanation.contains("vendor_gemm") && explanation.contains(": @gemm\n"),
        "{explanation}"
    );
    assert!(explanation.contains("Kernels: 1\n"), "no operand is repacked:\n{explanation}");
    assert!(layer(&folder, flags) == layer(&folder, ""));
    assert!(folder.fails("explain layer.mlir --rules gemm.rules", 1).starts_with("gemm.rules:2:"));
}

#[test]
fn a_back_end_in_c_takes_its_ops_and_leaves_the_rest_only_if_asked() {
    let folder = Folder::with_plugins(&["toy"]);
    assert!(!folder.succeeds("devices").stdout.contains("toy"));
    assert!(folder.succeeds("devices --plugin toy.so").stdout.contains("\ntoy "));
    let toy = "--plugin toy.so --backend toy";
    let refusal = folder.fails(&format!("run product.mlir {INPUTS} {toy}"), 1);
    assert!(
        refusal.starts_with("product.mlir:4:10: error: 'stablehlo.dot_general' op"),
        "{refusal}"
    );
    assert!(refusal.contains("--fallback cpu"));

    let flags = format!("{toy} --fallback cpu");
    assert_eq!(folder.succeeds(&format!("run product.mlir {INPUTS} {flags}")).stdout, PRINTED);
    assert!(layer(&folder, &format!("{flags} --float strict")) == layer(&folder, "--float strict"));
    let explanation = folder.succeeds(&format!("explain layer.mlir {flags}")).stdout;
    let clusters = Vec::from_iter(explanation.lines().filter(|line| line.starts_with("  on ")));
    let expected = [
        "  on cpu: layer.mlir:3: dot_general",
        "  on toy: layer.mlir:5: add",
        "  on cpu: layer.mlir:6: tanh",
        "  on toy: layer.mlir:7-8: multiply, subtract",
    ];
    assert_eq!(clusters, expected);
    assert!(folder.fails(&format!("compile layer.mlir -o l.rnl {flags}"), 2).contains("toy"));
}

#[test]
fn check_judges_what_the_device_computes() {
    let folder = Folder::with_plugins(&["toy"]);
    let text = "func.func @main() {
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = stablehlo.multiply %x, %x : tensor<2xf32>
  check.expect_eq_const %y, dense<[1.0, 4.0]> : tensor<2xf32>
  return
}";
    folder.write("square.mlir", text);
    folder.succeeds("check square.mlir --backend toy --plugin toy.so");
    folder.build_changed("toy", "x * y", "x + y");
    assert!(
        folder.fails("check square.mlir --backend toy --plugin changed.so", 1).contains("check.")
    );
    folder.build_changed("toy", "return fits ? NULL", "return !fits ? NULL");
    let message = folder.fails("check square.mlir --backend toy --plugin changed.so", 1);
    assert!(message.starts_with("square.mlir:3:8: error: the back end 'toy' failed"), "{message}");
}
