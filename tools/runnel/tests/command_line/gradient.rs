//! `--grad`.

use crate::{Folder, INPUTS};

const SQUARED_LENGTH: &str = "func.func @length(%v: tensor<?xf32>) -> tensor<f32> {
  %y = stablehlo.dot %v, %v : (tensor<?xf32>, tensor<?xf32>) -> tensor<f32>
  return %y : tensor<f32>
}";

#[test]
fn a_gradient_is_run_saved_and_explained() {
    let folder = Folder::new();
    folder.write("length.mlir", SQUARED_LENGTH);
    folder.succeeds("compile length.mlir --grad --input v.npy -o gradient.rnl");
    folder.succeeds("compile length.mlir --input v.npy -o length.rnl");
    for program in ["length.mlir --grad", "gradient.rnl", "length.rnl --grad"] {
        let outcome = folder.succeeds(&format!("run {program} --input v.npy"));
        assert_eq!(outcome.stdout, "result0: tensor<3xf32>\n[2.0, 2.0, 2.0]\n", "{program}");
    }
    let explain =
        |flag| folder.succeeds(&format!("explain length.mlir --input v.npy {flag}")).stdout;
    assert_ne!(explain("--grad"), explain(""));
}

#[test]
fn a_gradient_needs_one_scalar_result() {
    assert_eq!(
        Folder::new().fails(&format!("run product.mlir --grad {INPUTS}"), 1),
        "product.mlir:6:5: error: a gradient needs one float result, which is a real scalar, but \
         @main gives (tensor<2xf32>)"
    );
}
