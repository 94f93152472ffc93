//! Back ends that are registered from Rust, and the CPU as their fallback.

mod adder;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel::explain::Stage;
use runnel::tensor::ElementType::{F32, I32};
use runnel::tensor::{Tensor, TensorType};
use runnel::{
    BackendKind, Buffer, Client, CustomCall, Error, Fallback, Layout, Options, RunOptions,
    RuntimeError,
};
use runnel_test::{client, module, numbers, options, tensor};

use self::adder::Adder;

fn adder_client() -> Client {
    client(|options| options.extensions.add_backend(Adder).unwrap())
}

fn with_fallback() -> Options {
    options(|it| (it.backend, it.fallback) = ("adder".parse().unwrap(), Fallback::Cpu))
}

fn integers(values: &[i32]) -> Tensor {
    tensor(&TensorType::new(I32, [values.len()]), |at| values[at].into())
}

/// Runs `text` on inputs that are put on its device.
fn run(client: &Client, text: &str, options: &Options, inputs: &[Tensor]) -> Vec<Buffer> {
    let code = client.compile(&module(text), options).unwrap_or_else(|error| panic!("{error}"));
    let inputs = inputs.iter().map(|input| code.devices()[0].put(input.clone()));
    code.run(&Vec::from_iter(inputs)).unwrap()
}

const SQUARE: &str = "func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %y = stablehlo.multiply %x, %x : tensor<2xi32>
  return %y : tensor<2xi32>
}";

#[test]
fn buffers_stay_on_the_device_and_are_refused_on_any_other() -> Result<(), Error> {
    let mut client_options = runnel::ClientOptions::default();
    client_options.extensions.add_backend(Adder)?;
    let client = Client::new(client_options);
    let mut options = Options::default();
    options.backend = "adder".parse()?;
    let square = client.compile(&module(SQUARE), &options)?;
    let x = square.devices()[0].put(integers(&[2, 3]));
    let fourth = square.run(&square.run(&[x])?)?.remove(0);
    assert_eq!(fourth.to_tensor()?, integers(&[16, 81]));

    let device = client.device(options.backend).unwrap();
    assert_eq!(fourth.device(), device);
    assert_eq!(fourth.contents()?.wait()?.bytes(), integers(&[16, 81]).bytes());
    assert_eq!(fourth.download(&Layout::C)?.wait()?, integers(&[16, 81]).bytes());
    let on_cpu = client.compile(&module(SQUARE), &Options::default())?;
    let error = on_cpu.run(std::slice::from_ref(&fourth)).unwrap_err().to_string();
    assert_eq!(error, "input 0 is on device 'adder', but the executable was built for device 0");
    let eighth = on_cpu.run(&[fourth.copy_to(&client.devices()[0])?])?;
    let refused = square.run(&eighth);
    assert!(matches!(refused, Err(Error::Runtime(RuntimeError::WrongDevice { .. }))));

    let (copy, mut donating) = (eighth[0].copy_to(device)?, RunOptions::default());
    donating.donate = vec![0];
    let results = square.launch(std::slice::from_ref(&copy), &donating)?.results;
    assert_eq!(numbers(&results[0]), [65536.0, 43046721.0]);
    assert!(copy.is_deleted());
    Ok(())
}

#[test]
fn falling_back_is_an_option_of_one_compilation() {
    let (client, text) = (adder_client(), SQUARE.replace("multiply", "subtract"));
    assert_eq!(numbers(&run(&client, &text, &with_fallback(), &[integers(&[2, 3])])[0]), [0.0; 2]);
    let strict = options(|it| it.backend = with_fallback().backend);
    for (text, start) in [
        (text, "test.mlir:2:8: error: 'stablehlo.subtract' op"),
        (SQUARE.replace("i32", "f32"), "test.mlir:2:8: error: 'stablehlo.multiply' op"),
    ] {
        let error = client.compile(&module(&text), &strict).unwrap_err().render();
        let suggests = error.contains("'adder'") && error.contains("--fallback cpu");
        assert!(error.starts_with(start) && suggests, "{error}");
    }
}

#[test]
fn a_name_that_is_taken_or_unknown_is_named() {
    let mut extensions = adder_client().extensions().clone();
    assert!(extensions.add_backend(Adder).unwrap_err().to_string().contains("'adder'"));
    let error = Client::default().compile(&module(SQUARE), &with_fallback()).unwrap_err();
    assert!(error.to_string().starts_with("there is no back end 'adder'"), "{error}");
}

#[test]
fn tuples_tokens_effects_and_random_numbers_span_clusters() {
    let text = r#"func.func @main(%x: tensor<2xi32>, %f: tensor<f32>) -> (tuple<tensor<2xi32>, tensor<f32>>, tensor<f32>) {
  %shape = stablehlo.constant dense<> : tensor<0xi64>
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %first = stablehlo.rng %f, %one, %shape, distribution = UNIFORM
    : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
  %a = stablehlo.negate %x : tensor<2xi32>
  %pair = stablehlo.tuple %a, %first : tuple<tensor<2xi32>, tensor<f32>>
  %t = stablehlo.create_token : !stablehlo.token
  %b = stablehlo.add %a, %a : tensor<2xi32>
  %u = stablehlo.custom_call @log(%t, %b) {has_side_effect = true}
    : (!stablehlo.token, tensor<2xi32>) -> !stablehlo.token
  stablehlo.custom_call @log(%x) {has_side_effect = true} : (tensor<2xi32>) -> ()
  %second = stablehlo.rng %f, %one, %shape, distribution = UNIFORM
    : (tensor<f32>, tensor<f32>, tensor<0xi64>) -> tensor<f32>
  return %pair, %second : tuple<tensor<2xi32>, tensor<f32>>, tensor<f32>
}"#;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let log = CustomCall::new("log", move |call| {
        log.lock().unwrap().extend_from_slice(call.inputs[0].elements::<i32>()?);
        Ok(())
    });
    let client = client(|options| {
        options.extensions.add_backend(Adder).unwrap();
        options.extensions.add_call(log).unwrap();
    });
    let inputs = [integers(&[2, 3]), Tensor::zeros(TensorType::new(F32, []))];
    let results = run(&client, text, &with_fallback(), &inputs);
    assert_eq!(*seen.lock().unwrap(), [-4, -6, 2, 3]);
    assert_eq!(numbers(&results[0]), [-2.0, -3.0]);
    assert_ne!(numbers(&results[1]), numbers(&results[2]));
}

#[test]
fn what_the_host_holds_between_clusters_counts_towards_the_limit() {
    let text = "func.func @main(%x: tensor<1000xi32>) -> tensor<1000xi32> {
  %a = stablehlo.negate %x : tensor<1000xi32>
  %b = stablehlo.add %a, %a : tensor<1000xi32>
  return %b : tensor<1000xi32>
}";
    let (client, mut options) = (adder_client(), with_fallback());
    options.memory_limit = 4000;
    assert_eq!(client.compile(&module(text), &options).unwrap().temp_bytes(), 4000);
    options.memory_limit -= 1;
    let error = client.compile(&module(text), &options).unwrap_err().render();
    assert!(error.starts_with("test.mlir:2:8: error: the program does not fit"), "{error}");
}

/// A program on one argument, and the number of its live values that the other side reads.
fn random_program(random: &mut ChaCha8Rng) -> (String, usize) {
    const OPS: usize = 10;
    let ty = "tensor<2xi32>";
    let mut text = format!("func.func @main(%v0: {ty}) -> ({ty}, {ty}) {{\n");
    let (mut on_device, mut operands) = (vec![true], vec![vec![]]);
    for at in 1..=OPS {
        let kind = random.random_range(0..4);
        let [x, y] = [at.saturating_sub(3), 0].map(|first| random.random_range(first..at));
        let name = ["add", "multiply", "subtract", "xor"][kind];
        text += &format!("%v{at} = stablehlo.{name} %v{x}, %v{y} : {ty}\n");
        on_device.push(kind < 2);
        operands.push(vec![x, y]);
    }
    let returned = [OPS, random.random_range(0..=OPS)];
    text += &format!("return %v{}, %v{} : {ty}, {ty}\n}}", returned[0], returned[1]);
    let (mut reads, mut crossing) = (returned.map(|value| (value, true)).to_vec(), BTreeSet::new());
    while let Some((value, by_device)) = reads.pop() {
        crossing.extend((on_device[value] != by_device).then_some(value));
        reads.extend(operands[value].drain(..).map(|operand| (operand, on_device[value])));
    }
    (text, crossing.len())
}

#[test]
fn random_programs_agree_with_the_interpreter_and_move_only_what_must_cross() {
    let (client, inputs) = (adder_client(), [integers(&[3, -7])]);
    let interpreter = options(|it| it.backend = BackendKind::Interpreter);
    for seed in 0..30 {
        let (text, crossing) = random_program(&mut ChaCha8Rng::seed_from_u64(seed));
        let [found, expected] = [&with_fallback(), &interpreter].map(|options| {
            Vec::from_iter(run(&client, &text, options, &inputs).iter().map(numbers))
        });
        assert_eq!(found, expected, "{text}");
        let mut transfers = 0;
        for stage in client.explain(&module(&text), &with_fallback()).unwrap().placement {
            let Stage::Cluster { device, ops, .. } = stage else {
                transfers += 1;
                continue;
            };
            let is_supported = |op: &String| op.ends_with("add") || op.ends_with("multiply");
            assert!(ops.iter().all(|op| is_supported(op) == (device == "adder")), "{text}");
        }
        assert_eq!(transfers, crossing, "{text}");
    }
}
