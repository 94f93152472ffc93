//! Functions that are registered from Rust.

mod effects;
mod rules;

use std::sync::{Arc, Mutex};

use runnel::tensor::{ElementType::F32, TensorType};
use runnel::{Call, CallError, Client, CustomCall, Module, RedzoneAllocator, RnlFile};
use runnel_test::{BACKENDS, client, module, numbers, options, tensor, vector};

/// A client with `calls`, on which a write out of bounds fails.
pub fn client_with(calls: impl IntoIterator<Item = CustomCall>) -> Client {
    client(|options| {
        options.allocator = Arc::new(RedzoneAllocator::new(usize::MAX));
        calls.into_iter().for_each(|call| options.extensions.add_call(call).unwrap());
    })
}

fn halve(mut call: Call<'_>) -> Result<(), CallError> {
    let x = call.inputs[0].elements::<f32>()?;
    if let Some(negative) = x.iter().find(|&&it| it < 0.0) {
        return Err(format!("{negative} is negative").into());
    }
    call.outputs[0].elements::<f32>()?.iter_mut().zip(x).for_each(|(y, x)| *y = x / 2.0);
    Ok(())
}

const HALVE: &str = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.custom_call @halve(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}";

#[test]
fn a_call_gives_its_results_or_its_error_with_the_place_of_the_op() {
    let client = client_with([CustomCall::new("halve", halve)]);
    for backend in BACKENDS {
        let code = client.compile(&module(HALVE), &options(|it| it.backend = backend)).unwrap();
        let error = code.run(&[client.put(vector(&[1.0, -3.0]))]).unwrap_err().render();
        let expected =
            "test.mlir:2:8: error: the custom call @halve failed: -3 is negative\n  %y = ";
        assert!(error.starts_with(expected), "{error}");
        assert_eq!(numbers(&code.run(&[client.put(vector(&[1.0, 3.0]))]).unwrap()[0]), [0.5, 1.5]);
    }
}

#[test]
fn a_panic_in_a_call_is_a_located_error() {
    let client = client_with([CustomCall::new("halve", |_| panic!("no luck"))]);
    let code = client.compile(&module(HALVE), &options(|_| ())).unwrap();
    let error = code.run(&[client.put(vector(&[1.0, 3.0]))]).unwrap_err().render();
    assert!(error.starts_with("test.mlir:2:8: error:") && error.contains("no luck"), "{error}");
}

#[test]
fn an_unknown_target_and_a_wrong_signature_are_located_compile_errors() {
    let halve = || CustomCall::new("halve", halve);
    let cases = [
        (CustomCall::new("other", |_| Ok(())), "halve"),
        (halve().shapes("(n,m)->(n,m)"), "its shapes are (n,m)->(n,m)"),
        (halve().check(|_| Err("only f64".into())), "(tensor<2xf32>) -> (tensor<2xf32>): only f64"),
    ];
    for (call, reason) in cases {
        let client = client_with([call]);
        for backend in BACKENDS {
            let error = client.compile(&module(HALVE), &options(|it| it.backend = backend));
            let error = error.unwrap_err().render();
            let first = error.lines().next().unwrap();
            assert!(
                first.starts_with("test.mlir:2:8: error:") && first.contains(reason),
                "{error}"
            );
        }
    }
}

#[test]
fn a_faulty_registration_names_the_call() {
    let mut extensions = runnel::Extensions::default();
    let call = |name| CustomCall::new(name, halve);
    extensions.add_call(call("f")).unwrap();
    for (call, reason) in [
        (call("f"), "@f: the name is registered already"),
        (call("g").shapes("n->n"), "@g: its shapes `n->n` are not"),
        (call("g").shapes("(n,k)->(n)").sliced_along("k"), "@g: to be sliced along `k`"),
        (call("g").cost(f64::NAN), "@g: its cost cannot be NaN"),
    ] {
        let error = extensions.add_call(call).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_call_sees_its_config_and_every_type_as_it_was_written() {
    let text = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %h = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xbf16>
  %c = stablehlo.complex %x, %x : tensor<2xcomplex<f32>>
  %t:2 = stablehlo.custom_call @copy(%h, %c) {backend_config = "a\00\FF"}
    : (tensor<2xbf16>, tensor<2xcomplex<f32>>) -> (tensor<2xbf16>, tensor<2xcomplex<f32>>)
  %u = stablehlo.custom_call @copy(%t#1) {backend_config = {n = 1 : i64}, api_version = 4 : i32}
    : (tensor<2xcomplex<f32>>) -> tuple<tensor<2xcomplex<f32>>>
  %v = stablehlo.get_tuple_element %u[0] : (tuple<tensor<2xcomplex<f32>>>) -> tensor<2xcomplex<f32>>
  %i = stablehlo.imag %v : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
  %w = stablehlo.convert %t#0 : (tensor<2xbf16>) -> tensor<2xf32>
  %r = stablehlo.add %i, %w : tensor<2xf32>
  return %r : tensor<2xf32>
}"#;
    for backend in BACKENDS {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let client = client_with([CustomCall::new("copy", move |mut call| {
            log.lock().unwrap().push((call.config.to_vec(), call.inputs[0].ty().to_string()));
            let pairs = call.outputs.iter_mut().zip(call.inputs);
            pairs.for_each(|(to, from)| to.bytes_mut().copy_from_slice(from.bytes()));
            Ok(())
        })]);
        let code = client.compile(&module(text), &options(|it| it.backend = backend)).unwrap();
        assert_eq!(numbers(&code.run(&[client.put(vector(&[1.0, 3.0]))]).unwrap()[0]), [2.0, 6.0]);
        let expected = [
            (b"a\0\xff".to_vec(), "tensor<2xbf16>".to_owned()),
            (b"{n = 1 : i64}".to_vec(), "tensor<2xcomplex<f32>>".to_owned()),
        ];
        assert_eq!(*seen.lock().unwrap(), expected);
    }
}

const ROWS: usize = 1000;

/// The sums of the rows of `@outer(x, x)`.
fn outer_sums() -> Module {
    let (vector, matrix) = (format!("tensor<{ROWS}xf32>"), format!("tensor<{ROWS}x{ROWS}xf32>"));
    module(&format!(
        "func.func @main(%x: {vector}) -> {vector} {{
  %m = stablehlo.custom_call @outer(%x, %x) : ({vector}, {vector}) -> {matrix}
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %r = stablehlo.reduce(%m init: %zero) applies stablehlo.add across dimensions = [1]
    : ({matrix}, tensor<f32>) -> {vector}
  return %r : {vector}
}}"
    ))
}

/// `a[i] + 2 * b[j]`, which fails on a slice unless it has been declared to allow one.
fn outer(sliced: &'static str) -> CustomCall {
    let call = CustomCall::new("outer", move |mut call| {
        let (a, b) = (call.inputs[0].elements::<f32>()?, call.inputs[1].elements::<f32>()?);
        assert!((a.len() == ROWS || sliced == "n") && (b.len() == ROWS || sliced == "m"));
        for (row, a) in call.outputs[0].elements::<f32>()?.chunks_mut(b.len()).zip(a) {
            row.iter_mut().zip(b).for_each(|(element, b)| *element = a + 2.0 * b);
        }
        Ok(())
    });
    call.shapes("(n),(m)->(n,m)").sliced_along(sliced)
}

fn assert_outer_sums(client: &Client, code: &runnel::Executable) {
    let x = tensor(&TensorType::new(F32, [ROWS]), |i| (i % 4) as f64);
    let expected = (0..ROWS).map(|i| (ROWS * (i % 4 + 3)) as f64);
    assert_eq!(numbers(&code.run(&[client.put(x)]).unwrap()[0]), Vec::from_iter(expected));
}

#[test]
fn a_call_streams_only_along_the_dimensions_that_it_declares() {
    let limited = options(|it| it.memory_limit = 256 << 10);
    for sliced in ["n", "m"] {
        let client = client_with([outer(sliced)]);
        let code = client.compile(&outer_sums(), &limited).unwrap();
        assert!(code.temp_bytes() <= limited.memory_limit);
        assert_outer_sums(&client, &code);
    }
    let client = client_with([outer("")]);
    let error = client.compile(&outer_sums(), &limited).unwrap_err().render();
    assert!(error.starts_with("test.mlir:2:8: error: the program does not fit"), "{error}");
    assert_outer_sums(&client, &client.compile(&outer_sums(), &options(|_| ())).unwrap());
}

#[test]
fn stored_code_holds_the_name_and_is_not_used_for_a_call_that_declares_otherwise() {
    let (folder, limited) =
        (tempfile::tempdir().unwrap(), options(|it| it.memory_limit = 256 << 10));
    let hits = Arc::new(Mutex::new(0));
    let cached = |call| {
        let hits = hits.clone();
        client(|options| {
            (options.cache_dir, options.verbose) = (Some(folder.path().into()), true);
            options.log = Arc::new(move |line| {
                *hits.lock().unwrap() += usize::from(line.starts_with("cache hit on disk"));
            });
            options.extensions.add_call(call).unwrap();
        })
    };
    for (sliced, expected_hits) in [("n", 0), ("n", 1), ("m", 1)] {
        let client = cached(outer(sliced));
        assert_outer_sums(&client, &client.compile(&outer_sums(), &limited).unwrap());
        assert_eq!(*hits.lock().unwrap(), expected_hits);
    }

    let file = client_with([outer("n")]).compile_to_rnl(&outer_sums(), &limited).unwrap();
    let file = RnlFile::from_bytes(&file).unwrap();
    for sliced in ["n", "m"] {
        let client = client_with([outer(sliced)]);
        assert_outer_sums(&client, &client.load(&file, None).unwrap());
    }
    let error = Client::default().load(&file, None).unwrap_err().render();
    assert!(error.starts_with("test.mlir:2:8: error:") && error.contains("@outer"), "{error}");
}
