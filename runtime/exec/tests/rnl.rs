//! Running an `.rnl` file with the runtime alone, and loading files that no compiler writes.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use runnel_exec::program::{Buffer, BufferId, Space, Step};
use runnel_exec::{
    CustomCall, Error, Grid, LoadOptions, Package, PoolingAllocator, Program, Runtime,
};
use runnel_library::Routine;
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

#[test]
fn a_package_is_loaded_as_its_options_say() {
    let package = Package::from_bytes(include_bytes!("fixtures/product.rnl")).unwrap();
    let runtime = Runtime::new(2, Arc::new(PoolingAllocator::new(usize::MAX)));
    let mut options = LoadOptions::default();
    options.device_assignment = Some(vec![vec![1]]);
    assert_eq!(runtime.load_package(&package, &options).unwrap().devices()[0].id(), 1);
    options.calls = vec![CustomCall::new("twice", |_| Ok(())); 2];
    assert!(matches!(runtime.load_package(&package, &options), Err(Error::Registration(_))));
}

/// Stores one step, whose buffers each claim all of memory, and loads it.
fn load(step: Step) -> Result<(), Error> {
    let buffer = |space| Buffer { space, offset: 0, bytes: usize::MAX };
    let program = Program {
        buffers: vec![
            buffer(Space::Arena),
            buffer(Space::Scratch),
            Buffer { bytes: 0, ..buffer(Space::Arena) },
        ],
        arena_bytes: usize::MAX,
        scratch_bytes: usize::MAX,
        steps: vec![step],
        ..Program::default()
    };
    let file =
        Package::new(&program, Grid::default(), "test".into(), vec![], "{}".into()).to_bytes();
    Package::from_bytes(&file).unwrap().load(&Default::default()).map(drop)
}

#[test]
fn stored_steps_cannot_nest_without_bound() {
    let nest = |depth| {
        let around = |inner, _| Step::Case { index: BufferId(0), branches: vec![vec![inner]] };
        (0..depth).fold(Step::Swap(BufferId(0), BufferId(0)), around)
    };
    assert!(matches!(load(nest(257)), Err(Error::InvalidProgram(_))));
    load(nest(256)).unwrap();
}

#[test]
fn stored_sizes_do_not_overflow() {
    let step = Step::Library {
        routine: Routine::Exchange { tag: 0, count: 1, sources: vec![None] },
        operand_types: vec![TensorType::new(ElementType::F64, [usize::MAX, 2])],
        inputs: vec![BufferId(0)],
        outputs: vec![BufferId(1)],
        workspace: BufferId(2),
    };
    load(step).unwrap();
}
