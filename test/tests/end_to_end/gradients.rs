//! Gradients through the whole pipeline. Each rule has its own test in `lowering/gradient`.

use runnel::tensor::Tensor;
use runnel::{
    BackendKind, Buffer, Call, CallError, CustomCall, Extensions, Grid, Module, Options, RunOptions,
};
use runnel_test::{BACKENDS, client, guarded_client, module, numbers, options, tensor, vector};

const GAUSS_LOSS: &str = include_str!("../../../examples/gauss_loss.mlir");

fn vjp(module: &Module) -> Module {
    module.vjp(&Options::default(), &Extensions::default()).unwrap()
}

fn grad(module: &Module) -> Module {
    module.grad(&Options::default(), &Extensions::default()).unwrap()
}

#[test]
fn both_derivatives_of_a_large_kernel_loss_are_streamed() {
    let first = grad(&module(GAUSS_LOSS));
    for module in [vjp(&first), first] {
        let code = client(|_| ()).compile(&module, &options(|it| it.memory_limit = 256 << 20));
        assert!(code.unwrap().temp_bytes() < 32 << 20);
    }
}

#[test]
fn a_streamed_gradient_is_the_interpreted_one() {
    let (client, module) = (guarded_client(1), grad(&module(&GAUSS_LOSS.replace("100000", "131"))));
    let [compiled, interpreted] = BACKENDS.map(|backend| {
        let code = client.compile(&module, &options(|it| it.backend = backend)).unwrap();
        let input = |(k, ty)| client.put(tensor(ty, |i| ((i * (k + 2)) as f64).sin()));
        let inputs: Vec<Buffer> = code.parameters().iter().enumerate().map(input).collect();
        code.run(&inputs).unwrap().iter().map(numbers).collect::<Vec<_>>()
    });
    assert_eq!(compiled.len(), 4);
    for (found, expected) in compiled.iter().zip(&interpreted) {
        let largest = expected.iter().fold(0.0, |most: f64, it| most.max(it.abs()));
        assert!(found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-4 * largest));
    }
}

#[test]
fn a_custom_call_has_the_gradient_that_it_names() {
    fn cube(mut call: Call<'_>) -> Result<(), CallError> {
        let x = call.inputs[0].elements::<f32>()?;
        call.outputs[0].elements::<f32>()?.iter_mut().zip(x).for_each(|(y, x)| *y = x * x * x);
        Ok(())
    }
    fn back(mut call: Call<'_>) -> Result<(), CallError> {
        let (x, g) = (call.inputs[0].elements::<f32>()?, call.inputs[1].elements::<f32>()?);
        let gradient = call.outputs[0].elements::<f32>()?;
        (0..x.len()).for_each(|i| gradient[i] = 3.0 * x[i] * x[i] * g[i]);
        Ok(())
    }
    let mut extensions = Extensions::default();
    extensions.add_call(CustomCall::new("cube", cube).gradient("cube_back")).unwrap();
    extensions.add_call(CustomCall::new("cube_back", back)).unwrap();
    let sixth_power = module(
        "func.func @main(%x: tensor<2xf32>) -> tensor<f32> {
  %y = stablehlo.custom_call @cube(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = stablehlo.dot %y, %y : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return %z : tensor<f32>
}",
    );
    let gradient = sixth_power.grad(&Options::default(), &extensions).unwrap();
    let error = gradient.vjp(&Options::default(), &extensions).unwrap_err().render();
    assert!(error.starts_with("test.mlir:2:8: error:") && error.contains("@cube_back"), "{error}");
    let client = client(|options| options.extensions = extensions);
    for backend in BACKENDS {
        let code = client.compile(&gradient, &options(|it| it.backend = backend)).unwrap();
        assert_eq!(
            numbers(&code.run(&[client.put(vector(&[1.0, 2.0]))]).unwrap()[0]),
            [6.0, 192.0]
        );
    }
}

/// A collective is linear, so over all processes `g · f(x)` must be `vjp(g) · x`.
#[test]
fn the_gradient_of_a_collective_is_its_transpose() {
    const SUM: &str = "({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %s = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %s : tensor<f32> })";
    const GROUPS: &str = "replica_groups = dense<[[2, 0], [1, 3]]> : tensor<2x2xi64>";
    let pairs = "source_target_pairs = dense<[[0, 1], [1, 3]]> : tensor<2x2xi64>";
    let exchange = "split_dimension = 0, concat_dimension = 1, split_count = 2";
    let cases = [
        ("all_gather", "", format!("{GROUPS}, all_gather_dim = 1"), "2x6"),
        ("all_reduce", SUM, GROUPS.into(), "2x3"),
        ("all_to_all", "", format!("{GROUPS}, {exchange}"), "1x6"),
        ("collective_broadcast", "", GROUPS.into(), "2x3"),
        ("collective_permute", "", pairs.into(), "2x3"),
        ("collective_reduce", SUM, GROUPS.into(), "2x3"),
        ("cross-replica-sum", "", GROUPS.into(), "2x3"),
        ("reduce_scatter", SUM, format!("{GROUPS}, scatter_dimension = 0"), "1x3"),
    ];
    let client = guarded_client(4);
    let options = options(|it| {
        (it.backend, it.grid) = (BackendKind::Interpreter, Grid { replicas: 4, partitions: 1 })
    });
    // The sum over the processes of the result times the input `with` of the gradient.
    let pairing = |module: &Module, inputs: &[Vec<Tensor>], with: usize| -> f64 {
        let code = client.compile(module, &options).unwrap();
        let count = code.parameters().len();
        let buffers = code.devices().iter().zip(inputs).map(|(device, own)| {
            own[..count].iter().map(|input| device.put(input.clone())).collect()
        });
        let runs = code.run_grid(&Vec::from_iter(buffers), &RunOptions::default()).unwrap();
        let products = runs.iter().zip(inputs).flat_map(|(run, own)| {
            numbers(&run.results[0])
                .into_iter()
                .zip(own[with].elements())
                .map(|(x, y)| x * y.to_f64())
        });
        products.sum()
    };
    for (name, region, attributes, shape) in cases {
        let forward = module(&format!(
            "func.func @main(%x: tensor<2x3xf32>) -> tensor<{shape}xf32> {{
               %y = \"stablehlo.{name}\"(%x) {region} {{{attributes}}} : (tensor<2x3xf32>) -> tensor<{shape}xf32>
               return %y : tensor<{shape}xf32>
             }}"
        ));
        let backward = vjp(&forward);
        let types = backward.parameters(&options).unwrap();
        let input = |process: usize, k: usize| {
            let value = |i: usize| ((7 * process + 3 * k + i).pow(2) % 31) as f64;
            tensor(types[k].as_tensor().unwrap(), value)
        };
        let inputs: Vec<_> =
            (0..4).map(|process| vec![input(process, 0), input(process, 1)]).collect();
        assert_eq!(pairing(&forward, &inputs, 1), pairing(&backward, &inputs, 0), "{name}");
    }
}
