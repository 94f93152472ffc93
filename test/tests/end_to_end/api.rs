//! The library's ways to make and run a program.

use std::sync::{Arc, Mutex};

use runnel::tensor::{ElementType, Scalar, TensorType};
use runnel::{
    DumpTarget, Error, Layout, Module, Options, RnlFile, RunOptions, Snapshot, StableHlo,
};
use runnel_test::{BACKENDS, client, guarded_client, module, numbers, options, tensor, vector};

#[test]
fn a_built_module_runs_on_either_back_end_and_from_a_saved_file() {
    let types = [TensorType::new(ElementType::F32, [2, 3]), TensorType::new(ElementType::F32, [2])];
    let module = Module::build("built", &types, |builder, arguments| {
        let transposed = builder.transpose(arguments[0], &[1, 0])?;
        let product = builder.dot(transposed, arguments[1])?;
        let lowest = Scalar::from_f64(ElementType::F32, f64::NEG_INFINITY);
        let largest = builder.reduce(StableHlo::Maximum, product, lowest, &[0])?;
        let largest = builder.broadcast(largest, &[3], &[])?;
        Ok(vec![builder.apply(StableHlo::Subtract, &[product, largest])?])
    })
    .unwrap();
    let client = guarded_client(1);
    let columns: Vec<_> = [0f32, 3., 1., 4., 2., 5.].iter().flat_map(|x| x.to_le_bytes()).collect();
    let matrix = client.devices()[0].upload(columns, types[0].clone(), &Layout::Fortran).unwrap();
    let inputs = [matrix, client.put(vector(&[1.0, 10.0]))];
    let saved = client.compile(&module, &Options::default()).unwrap().to_rnl().unwrap();
    let saved = RnlFile::from_bytes(&saved).unwrap();
    for backend in BACKENDS {
        let options = options(|options| options.backend = backend);
        for executable in [client.compile(&module, &options), client.load(&saved, Some(&options))] {
            assert_eq!(numbers(&executable.unwrap().run(&inputs).unwrap()[0]), [-22.0, -11.0, 0.0]);
        }
    }
}

#[test]
fn the_builder_refuses_an_invalid_op_and_points_at_its_caller() {
    let types = [2, 3].map(|length| TensorType::new(ElementType::F32, [length]));
    let built =
        Module::build("bad", &types, |builder, x| Ok(vec![builder.apply(StableHlo::Add, x)?]));
    let message = built.unwrap_err().to_string();
    assert!(message.starts_with(file!()) && message.contains("'stablehlo.add' op"), "{message}");
}

#[test]
fn an_eager_op_is_compiled_once_for_its_types_and_runs_on_its_operands_device() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let log = lines.clone();
    let client = client(|options| {
        (options.devices, options.verbose) = (2, true);
        options.log = Arc::new(move |line| log.lock().unwrap().push(line.starts_with("compiled")));
    });
    for (device, values) in [(0, &[1.0, 2.0][..]), (1, &[3.0, 4.0]), (1, &[5.0])] {
        let x = client.devices()[device].put(vector(values));
        let negated =
            client.eager(&[x], &Options::default(), |b, x| b.apply(StableHlo::Negate, x)).unwrap();
        assert_eq!(negated.device().id(), device);
        assert_eq!(numbers(&negated), Vec::from_iter(values.iter().map(|value| -value)));
    }
    assert_eq!(*lines.lock().unwrap(), [true, false, true]);
}

const UPDATE: &str = "func.func @main(%x: tensor<4096xf32>, %y: tensor<1xf32>, %at: tensor<i32>) -> tensor<4096xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %y, %at : (tensor<4096xf32>, tensor<1xf32>, tensor<i32>) -> tensor<4096xf32>
  return %0 : tensor<4096xf32>
}";

#[test]
fn a_donated_input_is_updated_in_place() {
    let client = guarded_client(1);
    let executable = client.compile(&module(UPDATE), &Options::default()).unwrap();
    let inputs = executable.parameters().iter().zip([1.0, 7.0, 2.0]);
    let inputs: Vec<_> = inputs.map(|(ty, value)| client.put(tensor(ty, |_| value))).collect();
    let address =
        |buffer: &runnel::Buffer| buffer.contents().unwrap().wait().unwrap().bytes().as_ptr();
    let (before, mut options) = (address(&inputs[0]), RunOptions::default());
    options.donate = vec![0];
    let result = &executable.launch(&inputs, &options).unwrap().results[0];
    assert_eq!((&numbers(result)[..4], address(result)), (&[1.0, 1.0, 7.0, 1.0][..], before));
    assert!(inputs[0].is_deleted());
}

#[test]
fn an_asynchronous_run_leaves_a_profile_and_a_snapshot_of_what_it_was_donated() {
    let (client, folder) =
        (client(|options| options.log = Arc::new(|_| ())), tempfile::tempdir().unwrap());
    let options = options(|options| {
        options.dump.to = Some(DumpTarget::Folder(folder.path().into()));
        options.dump.snapshots = true;
    });
    let executable = client.compile(&module(UPDATE), &options).unwrap();
    let inputs =
        executable.parameters().iter().map(|ty| client.put(tensor(ty, |i| i as f64 + 2.0)));
    let mut run = RunOptions::default();
    (run.donate, run.profile) = (vec![0], true);
    let execution = executable.launch(&Vec::from_iter(inputs), &run).unwrap();
    let profile = execution.done.wait().unwrap().profile.as_ref().unwrap();
    assert!(profile.kernels().any(|kernel| kernel.source_lines() == "test.mlir:2"), "{profile}");

    client.devices()[0].synchronize().unwrap();
    let mut files = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|path| path.extension().unwrap() == "snapshot").unwrap();
    let snapshot = Snapshot::from_bytes(&std::fs::read(file).unwrap()).unwrap();
    let agreement = snapshot.replay(&client, &snapshot.options().unwrap(), 2, None);
    assert_eq!(agreement.unwrap(), runnel::Agreement::Exact);
}

#[test]
fn an_op_that_cannot_be_compiled_is_a_located_error_and_the_client_carries_on() {
    let client = guarded_client(1);
    let unknown = module(
        "func.func @main() {\n  stablehlo.custom_call @mystery() {has_side_effect = true} : () -> ()\n  return\n}",
    );
    let Err(Error::Program(diagnostic)) = client.compile(&unknown, &Options::default()) else {
        panic!("an unknown call must be refused");
    };
    assert!(diagnostic.to_string().starts_with("test.mlir:2:3: error:"), "{diagnostic}");
    assert!(client.compile(&module(UPDATE), &Options::default()).is_ok());
}
