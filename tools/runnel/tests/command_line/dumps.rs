//! The `--dump-*` flags.

use super::{Folder, INPUTS, Outcome, PRODUCT};

/// A name that tries to be a path, markup and the end of a string.
pub const HOSTILE: &str = r#"../../<img src=x onerror=alert(1)></title>\22]; evil [x=\22\\"#;

/// [`PRODUCT`], with that name for the module, an argument and a source file.
pub fn hostile_program() -> String {
    let named = PRODUCT.replace("@product", &format!("@\"{HOSTILE}\""));
    let named = named.replacen(
        "%x: tensor<2x3xf32>",
        &format!("%x: tensor<2x3xf32> loc(\"{HOSTILE}\")"),
        1,
    );
    named.replace("%x : tensor<2x3xf32>", &format!("%x : tensor<2x3xf32> loc(\"{HOSTILE}\":1:1)"))
}

/// What follows the shared prefix in the name of each file.
fn stages(names: &[impl AsRef<str>]) -> Vec<&str> {
    let split: Vec<_> = names.iter().map(|name| name.as_ref().split_once('.').unwrap()).collect();
    assert!(split.iter().all(|(prefix, _)| *prefix == split[0].0), "{split:?}");
    split
        .iter()
        .map(|(_, rest)| rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.'))
        .collect()
}

#[test]
fn any_one_flag_implies_text_on_standard_output_before_and_after() {
    let folder = Folder::new();
    for flag in ["--dump-to -", "--dump-as text", "--dump-module-re ^prod"] {
        let outcome = folder.succeeds(&format!("run product.mlir {INPUTS} {flag}"));
        let titles = outcome.stdout.lines().filter_map(|line| line.strip_prefix("// ----- "));
        let titles: Vec<_> = titles.map(|title| title.trim_end_matches(" -----")).collect();
        assert_eq!(stages(&titles), ["before.mlir", "after.mlir"]);
        assert!(
            outcome.stdout.contains("stablehlo.multiply") && outcome.stdout.contains("plan.kernel")
        );
        assert_eq!(outcome.stderr, "");
    }
    assert_eq!(folder.list(".").len(), 3);
}

#[test]
fn files_share_a_prefix_and_sort_in_the_order_of_the_pipeline() {
    let folder = Folder::new();
    let flags = "--dump-to d --dump-pass-re 'to-(ein|plan)' --dump-ir --cache-dir cache";
    folder.succeeds("compile product.mlir -o p.rnl --cache-dir cache");
    let log = folder.succeeds(&format!("run product.mlir {INPUTS} {flags}")).stderr;
    assert!(log.starts_with("runnel: wrote d/module_product-"), "{log}");
    let names = folder.list("d");
    let stages = stages(&names);
    let passes =
        ["before.mlir", "after-stablehlo-to-ein.mlir", "after-ein-to-plan.mlir", "after.mlir"];
    assert_eq!(stages[..4], passes);
    let endings: Vec<_> = stages[4..].iter().map(|name| name.rsplit('.').next().unwrap()).collect();
    assert_eq!(endings[..4], ["mlir", "ll", "ll", "s"]);
}

#[test]
fn a_pattern_that_matches_nothing_is_warned_of() {
    let folder = Folder::new();
    let run = |flag| {
        folder.succeeds(&format!("run product.mlir {INPUTS} --dump-to d {flag} nothing")).stderr
    };
    let warning = "runnel: warning: the pattern \"nothing\" matches no";
    assert_eq!(run("--dump-module-re"), format!("{warning} module of [\"product\"]\n"));
    assert_eq!(folder.list("d"), [""; 0]);
    assert!(run("--dump-pass-re").contains(&format!("{warning} pass of [")));
}

#[test]
fn names_stay_text_and_cannot_steer_a_path() {
    let folder = Folder::new();
    folder.write("product.mlir", hostile_program());
    folder.succeeds(&format!("run product.mlir {INPUTS} --dump-to a/b/c --dump-as json,dot"));
    assert_eq!((folder.list("a"), folder.list("a/b")), (vec!["b".into()], vec!["c".into()]));
    let names = folder.list("a/b/c");
    assert_eq!(stages(&names), ["before.dot", "before.json", "after.dot", "after.json"]);

    let json: serde_json::Value =
        serde_json::from_str(&folder.read(&format!("a/b/c/{}", names[1]))).unwrap();
    assert_eq!(json["module"], HOSTILE.replace("\\22", "\"").replace("\\\\", "\\"));
    assert_eq!(json["ops"][0]["regions"][0]["ops"][0]["name"], "stablehlo.multiply");
    for name in [&names[0], &names[2]] {
        let drawn =
            Outcome::of(&mut folder.command("dot", &format!("-Tplain a/b/c/{name}"))).success();
        let nodes: Vec<_> = drawn.stdout.lines().filter(|line| line.starts_with("node ")).collect();
        assert!(
            nodes.len() >= 4 && nodes.iter().all(|node| node.starts_with("node n")),
            "{nodes:?}"
        );
    }
}
