//! `runnel check`.

use super::Folder;

const CHECKS: &str = "func.func @sum() {
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %y = stablehlo.add %x, %x : tensor<2xi32>
  check.expect_eq_const %y, dense<[2, 4]> : tensor<2xi32>
  return
}
func.func @product() {
  %x = stablehlo.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %y = stablehlo.multiply %x, %x : tensor<2xf32>
  %z = stablehlo.constant dense<[4.0, 9.0]> : tensor<2xf32>
  stablehlo.custom_call @check.expect_close(%y, %z) {has_side_effect = true} : (tensor<2xf32>, tensor<2xf32>) -> ()
  return
}";

#[test]
fn every_function_is_checked_and_a_failure_names_its_op() {
    let folder = Folder::new();
    folder.write("good.mlir", CHECKS);
    folder.write("first.mlir", CHECKS.replace("[2, 4]", "[2, 5]"));
    folder.write("second.mlir", CHECKS.replace("9.0", "9.1"));
    for backend in ["cpu", "interpreter"] {
        assert_eq!(folder.succeeds(&format!("check good.mlir --backend {backend}")).stdout, "");
        for (file, place, op) in [
            ("first", ":4:3: error:", "check.expect_eq_const"),
            ("second", ":11:3: error:", "check.expect_close"),
        ] {
            let message = folder.fails(&format!("check {file}.mlir --backend {backend}"), 1);
            assert!(
                message.starts_with(&format!("{file}.mlir{place}")) && message.contains(op),
                "{message}"
            );
        }
        folder.succeeds(&format!("check first.mlir --entry product --backend {backend}"));
    }
}

#[test]
fn constants_reach_generated_code_as_inputs() {
    let folder = Folder::new();
    folder.write("good.mlir", CHECKS);
    let dump = folder.succeeds("check good.mlir --entry sum --dump-to -").stdout;
    assert!(dump.contains("plan.kernel") && !dump.contains("constant"), "{dump}");
}

#[test]
fn a_file_with_nothing_to_run_does_not_pass() {
    assert!(Folder::new().fails("check product.mlir", 1).contains("no arguments"));
}

#[test]
fn run_parallel_runs_a_different_function_on_each_process() {
    let folder = Folder::new();
    let swap = r#""stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1], [1, 0]]>
        : tensor<2x2xi64>} : (tensor<i32>) -> tensor<i32>"#;
    let text = format!(
        r#"func.func @left(%x: tensor<i32>) -> tensor<i32> {{
             %y = {swap}
             return %y : tensor<i32>
           }}
           func.func @right(%x: tensor<i32>) -> (tensor<i32>, tensor<ui32>) {{
             %y = {swap}
             %id = stablehlo.replica_id : tensor<ui32>
             return %y, %id : tensor<i32>, tensor<ui32>
           }}
           func.func @main() {{
             %a = stablehlo.constant dense<10> : tensor<i32>
             %b = stablehlo.constant dense<20> : tensor<i32>
             %r:3 = "interpreter.run_parallel"(%a, %b) {{programs = [[@left], [@right]]}}
               : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>, tensor<ui32>)
             check.expect_eq_const %r#0, dense<20> : tensor<i32>
             check.expect_eq_const %r#1, dense<10> : tensor<i32>
             check.expect_eq_const %r#2, dense<1> : tensor<ui32>
             return
           }}"#
    );
    folder.write("good.mlir", &text);
    folder.write("bad.mlir", text.replace("%r#2, dense<1>", "%r#2, dense<0>"));
    for backend in ["cpu", "interpreter"] {
        folder.succeeds(&format!("check good.mlir --backend {backend}"));
        assert!(folder.fails(&format!("check bad.mlir --backend {backend}"), 1).contains("check."));
    }
}
