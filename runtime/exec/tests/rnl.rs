//! Running an `.rnl` file with the runtime alone, through the example that does it.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use runnel_tensor::{ElementType, Scalar, Tensor, TensorType, npy};

/// The fixture is `(x, v) -> (x * x) @ v`, compiled for `x86-64-v3`. If this test fails because
/// `Program` has changed, raise `PROGRAM_VERSION` and compile the fixture again.
#[test]
fn the_example_runs_a_compiled_file() {
    let folder = tempfile::tempdir().unwrap();
    let inputs = [("x.npy", &[2, 3][..]), ("v.npy", &[3])].map(|(name, shape)| {
        let (path, ty) = (folder.path().join(name), TensorType::new(ElementType::F32, shape));
        let tensor = Tensor::from_fn(ty, |i| Scalar::from_int(ElementType::I32, i as i128));
        npy::write(File::create(&path).unwrap(), tensor.ty(), tensor.bytes()).unwrap();
        path
    });
    let example = std::env::current_exe().unwrap().with_file_name("../examples/run_rnl");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/product.rnl");
    let output = Command::new(example).arg(fixture).args(inputs).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "[9.0, 66.0] : tensor<2xf32>\n");
}
