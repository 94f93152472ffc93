//! Calls with side effects run once each, whole and in order, whatever the passes do around them.

use std::sync::{Arc, Mutex};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel::tensor::{ElementType::F32, TensorType};
use runnel::{BackendKind, CustomCall, Error, Options};
use runnel_test::{BACKENDS, module, options, tensor};

use super::client_with;

/// The config of each call, and the sum of its operands.
type Log = Vec<(String, f32)>;

/// Runs `text` on a vector, with a call `@log` that fills its results with its position in the log.
fn log_of(text: &str, length: usize, options: &Options) -> Result<Log, Error> {
    let log = Arc::new(Mutex::new(Log::new()));
    let shared = log.clone();
    let client = client_with([CustomCall::new("log", move |mut call| {
        let (mut log, mut sum) = (shared.lock().unwrap(), 0.0);
        for input in &call.inputs {
            sum += input.elements::<f32>()?.iter().map(|&it| f64::from(it)).sum::<f64>();
        }
        for output in &mut call.outputs {
            output.elements::<f32>()?.fill((log.len() % 3) as f32);
        }
        log.push((String::from_utf8(call.config.into())?, sum as f32));
        Ok(())
    })]);
    let x = tensor(&TensorType::new(F32, [length]), |i| (i % 2) as f64);
    client.compile(&module(text), options)?.run(&[client.put(x)])?;
    Ok(log.lock().unwrap().clone())
}

const EVERYWHERE: &str = r#"func.func @main(%x: tensor<2xf32>) {
  %t0 = stablehlo.create_token : !stablehlo.token
  stablehlo.custom_call @log() {backend_config = "twice", has_side_effect = true} : () -> ()
  stablehlo.custom_call @log() {backend_config = "twice", has_side_effect = true} : () -> ()
  %none = stablehlo.slice %x [0:0] : (tensor<2xf32>) -> tensor<0xf32>
  %t1:2 = stablehlo.custom_call @log(%t0, %none) {backend_config = "empty", has_side_effect = true}
    : (!stablehlo.token, tensor<0xf32>) -> (!stablehlo.token, tensor<0xf32>)
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %w:2 = stablehlo.while(%i = %zero, %t = %t1#0) : tensor<i32>, !stablehlo.token
  cond {
    stablehlo.custom_call @log() {backend_config = "test", has_side_effect = true} : () -> ()
    %c = stablehlo.compare LT, %i, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  } do {
    %u = "stablehlo.case"(%i) ({
      %v = func.call @inner(%t, %x) : (!stablehlo.token, tensor<2xf32>) -> !stablehlo.token
      stablehlo.return %v : !stablehlo.token
    }, {
      %v = stablehlo.custom_call @log(%x) {backend_config = "unused", has_side_effect = true}
        : (tensor<2xf32>) -> tensor<9xf32>
      stablehlo.return %t : !stablehlo.token
    }) : (tensor<i32>) -> !stablehlo.token
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %u : tensor<i32>, !stablehlo.token
  }
  %t2 = func.call @inner(%t0, %x) : (!stablehlo.token, tensor<2xf32>) -> !stablehlo.token
  return
}
func.func private @inner(%t: !stablehlo.token, %x: tensor<2xf32>) -> !stablehlo.token {
  %y = stablehlo.add %x, %x : tensor<2xf32>
  %u = stablehlo.custom_call @log(%t, %y) {backend_config = "inner", has_side_effect = true}
    : (!stablehlo.token, tensor<2xf32>) -> !stablehlo.token
  return %u : !stablehlo.token
}"#;

#[test]
fn effects_happen_in_loops_branches_and_called_functions() {
    let names = ["twice", "twice", "empty", "test", "inner", "test", "unused", "test", "inner"];
    let sums = [0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 1.0, 0.0, 2.0];
    let expected: Log = names.into_iter().map(String::from).zip(sums).collect();
    for backend in BACKENDS {
        assert_eq!(log_of(EVERYWHERE, 2, &options(|it| it.backend = backend)).unwrap(), expected);
    }
}

const SIZE: usize = 96;

/// Matrices that are worth streaming, their sums, loops that use them, and calls in between. All
/// numbers are small and whole, so that no order of summing changes them.
fn random_program(random: &mut ChaCha8Rng) -> String {
    let (v, m) = (format!("tensor<{SIZE}xf32>"), format!("tensor<{SIZE}x{SIZE}xf32>"));
    let (mut vectors, mut matrices) = (vec!["%x".to_owned()], Vec::<String>::new());
    let mut text = format!(
        "func.func @main(%x: {v}) -> {v} {{\n%z = stablehlo.constant dense<0.0> : tensor<f32>\n\
         %zero = stablehlo.constant dense<0> : tensor<i32>\n\
         %one = stablehlo.constant dense<1> : tensor<i32>\n"
    );
    for n in 0..14 {
        let mut pick = |names: &[String]| names[random.random_range(0..names.len())].clone();
        let (a, b, matrix) = (pick(&vectors), pick(&vectors), (n > 0).then(|| pick(&matrices)));
        let log = |operand: &str, ty: &str, result: &str| {
            let config = format!("{{backend_config = \"{n}\", has_side_effect = true}}");
            format!("stablehlo.custom_call @log({operand}) {config} : ({ty}) -> {result}\n")
        };
        let sum = |name: &str, matrix: &str, along: usize| {
            format!(
                "{name} = stablehlo.reduce({matrix} init: %z) applies stablehlo.add across \
                 dimensions = [{along}] : ({m}, tensor<f32>) -> {v}\n"
            )
        };
        let kind = if n == 0 { 0 } else { random.random_range(0..9) };
        text += &match (kind, matrix) {
            (0, _) | (_, None) => format!(
                "%a{n} = stablehlo.broadcast_in_dim {a}, dims = [0] : ({v}) -> {m}\n\
                 %b{n} = stablehlo.broadcast_in_dim {b}, dims = [1] : ({v}) -> {m}\n\
                 %c{n} = stablehlo.minimum %a{n}, %b{n} : {m}\n%s{n} = stablehlo.sign %c{n} : {m}\n\
                 %v{n} = \"stablehlo.sort\"(%s{n}) <{{dimension = 1 : i64}}> ({{\n\
                 ^bb0(%p: tensor<f32>, %q: tensor<f32>):\n\
                 %lt = stablehlo.compare LT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>\n\
                 stablehlo.return %lt : tensor<i1>\n}}) : ({m}) -> {m}\n"
            ),
            (1, _) => format!("%v{n} = {}", log("", "", &m)),
            (2..=4, Some(matrix)) => sum(&format!("%v{n}"), &matrix, usize::from(kind > 2)),
            (5 | 6, _) => format!("%v{n} = {}", log(vectors.last().unwrap(), &v, &v)),
            (7, _) => format!("%v{n} = {}", log("", "", &v)),
            (_, Some(matrix)) => format!(
                "%i{n}, %v{n} = stablehlo.while(%i = %zero, %u = {a}) : tensor<i32>, {v} cond {{\n\
                 %le = stablehlo.compare LE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>\n\
                 stablehlo.return %le : tensor<i1>\n}} do {{\n\
                 %ub = stablehlo.broadcast_in_dim %u, dims = [1] : ({v}) -> {m}\n\
                 %um = stablehlo.minimum %ub, {matrix} : {m}\n{}%y = {}\
                 %next = stablehlo.add %i, %one : tensor<i32>\n\
                 stablehlo.return %next, %y : tensor<i32>, {v}\n}}\n",
                sum("%us", "%um", 1),
                log("%us", &v, &v),
            ),
        };
        if kind < 2 { &mut matrices } else { &mut vectors }.push(format!("%v{n}"));
    }
    text + &format!("return {} : {v}\n}}", vectors[vectors.len() - 1])
}

#[test]
fn random_programs_have_the_interpreters_effects_under_any_limit() {
    let mut streamed = 0;
    for seed in 0..24 {
        let text = random_program(&mut ChaCha8Rng::seed_from_u64(seed));
        let interpreter = options(|it| it.backend = BackendKind::Interpreter);
        let expected = log_of(&text, SIZE, &interpreter).unwrap();
        for limit in [1 << 30, 80 << 10] {
            match log_of(&text, SIZE, &options(|it| it.memory_limit = limit)) {
                Err(error) if error.to_string().contains("does not fit") => {}
                log => {
                    assert_eq!(log.unwrap(), expected, "seed {seed}, limit {limit}\n{text}");
                    streamed += usize::from(limit < 1 << 30);
                }
            }
        }
    }
    assert!(streamed >= 8, "only {streamed} programs fit the low limit");
}
