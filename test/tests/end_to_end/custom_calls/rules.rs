//! Rules that rewrite a pattern into a custom call.

use runnel::tensor::ElementType::F32;
use runnel::{BackendKind, Call, CallError, Client, CustomCall, Options, RuleFile};
use runnel_test::{module, numbers, options, tensor};

use super::client_with;

const GEMM: &str =
    "rule vendor needs reassociate: sum(k) a[i, k] * b[k, j] = @gemm(a[i, k], b[k, j])[i, j]";

fn multiply(mut call: Call<'_>) -> Result<(), CallError> {
    let (a, b) = (call.inputs[0].elements::<f32>()?, call.inputs[1].elements::<f32>()?);
    let (&[.., m, k], &[.., n]) = (&call.inputs[0].ty().shape[..], &call.inputs[1].ty().shape[..])
    else {
        return Err("it needs matrices".into());
    };
    for (at, c) in call.outputs[0].elements::<f32>()?.iter_mut().enumerate() {
        let (row, batch) = (at / n, at / n / m);
        *c = (0..k).map(|p| a[row * k + p] * b[(batch * k + p) * n + at % n]).sum();
    }
    Ok(())
}

fn f32_only(call: CustomCall) -> CustomCall {
    call.check(|it| if it.results[0].element == F32 { Ok(()) } else { Err("only f32".into()) })
}

fn gemm() -> CustomCall {
    f32_only(CustomCall::new("gemm", multiply)).shapes("(m,k),(k,n)->(m,n)")
}

fn with_rule(text: &str) -> Options {
    options(|it| it.rules = vec![RuleFile::new("my.rules", text)])
}

/// `abs(dot_general(-x, y))`, given its dimensions and the shapes of the operands and the result.
fn product(dimensions: &str, shapes: [&str; 3]) -> String {
    let [x, y, r] = shapes.map(|shape| format!("tensor<{shape}xf32>"));
    format!(
        "func.func @main(%x: {x}, %y: {y}) -> {r} {{
  %n = stablehlo.negate %x : {x}
  %p = stablehlo.dot_general %n, %y, {dimensions} : ({x}, {y}) -> {r}
  %r = stablehlo.abs %p : {r}
  return %r : {r}
}}"
    )
}

/// How many calls the program has under `rule`, once its results have been found right.
fn calls_in(client: &Client, text: &str, rule: &str) -> usize {
    let interpreter = options(|it| it.backend = BackendKind::Interpreter);
    let [found, expected] = [&with_rule(rule), &interpreter].map(|options| {
        let code = client.compile(&module(text), options).unwrap_or_else(|it| panic!("{it}"));
        let input = |ty| client.put(tensor(ty, |at| (at * at % 7) as f64 - 2.0));
        numbers(&code.run(&Vec::from_iter(code.parameters().iter().map(input))).unwrap()[0])
    });
    assert!(found == expected, "{text}");
    client.explain(&module(text), &with_rule(rule)).unwrap().library_calls.len()
}

#[test]
fn a_pattern_becomes_a_call_in_any_layout() {
    let client = client_with([gemm()]);
    for (dimensions, shapes) in [
        ("contracting_dims = [1] x [0]", ["40x50", "50x60", "40x60"]),
        ("contracting_dims = [0] x [1]", ["50x40", "60x50", "40x60"]),
        ("contracting_dims = [1, 3] x [2, 0]", ["8x10x6x5", "5x60x10", "8x6x60"]),
    ] {
        assert_eq!(calls_in(&client, &product(dimensions, shapes), GEMM), 1, "{dimensions}");
    }
}

#[test]
fn a_call_is_used_only_where_it_is_cheaper_and_takes_the_types() {
    let text = product("contracting_dims = [1] x [0]", ["40x50", "50x60", "40x60"]);
    assert_eq!(calls_in(&client_with([gemm().cost(0.1)]), &text, GEMM), 1);
    assert_eq!(calls_in(&client_with([gemm().cost(3.0)]), &text, GEMM), 0);
    assert_eq!(calls_in(&client_with([gemm()]), &text.replace("f32", "f64"), GEMM), 0);
    assert_eq!(calls_in(&client_with([gemm()]), &text, &format!("{GEMM} where size(k) > 50")), 0);
}

#[test]
fn a_batch_is_passed_only_to_a_call_that_can_be_sliced_along_it() {
    let dimensions = "batching_dims = [0] x [0], contracting_dims = [2] x [1]";
    let text = product(dimensions, ["2x40x50", "2x50x60", "2x40x60"]);
    let batched = || gemm().shapes("(...,m,k),(...,k,n)->(...,m,n)");
    assert_eq!(calls_in(&client_with([gemm()]), &text, GEMM), 0);
    assert_eq!(calls_in(&client_with([batched()]), &text, GEMM), 0);
    assert_eq!(calls_in(&client_with([batched().sliced_along("...")]), &text, GEMM), 1);
}

#[test]
fn a_shorthand_gives_an_operand_another_layout() {
    let rule = "rule transposed needs reassociate: let p[j, k] = b[k, j]; let q[k, i] = a[i, k];
        sum(k) a[i, k] * b[k, j] = @gemm(p[j, k], q[k, i])[j, i]";
    let text = product("contracting_dims = [1] x [0]", ["40x50", "50x60", "40x60"]);
    assert_eq!(calls_in(&client_with([gemm()]), &text, rule), 1);
}

#[test]
fn a_rule_is_checked_by_making_the_call() {
    let nearly = f32_only(CustomCall::new("gemm", |mut call| {
        call.outputs[0].elements::<f32>()?.fill(0.5);
        Ok(())
    }));
    let failing = CustomCall::new("gemm", |_| Err("no licence".into()));
    let text = product("contracting_dims = [1] x [0]", ["2x2", "2x2", "2x2"]);
    for (call, rule, expected) in [
        (nearly, GEMM.into(), "1:6: error: the rule 'vendor' is false"),
        (failing, GEMM.into(), "cannot be checked: the custom call @gemm failed: no licence"),
        (gemm().shapes("(n)->(n)"), GEMM.into(), "@gemm does not take"),
        (gemm(), GEMM.replace("@gemm", "@other"), "1:59: error: the custom call @other is not"),
        (gemm(), GEMM.replace(")[i, j]", ")[i]"), "needs each free index of the left side once"),
        (gemm(), GEMM.replace("(a[i, k], b", "(c[i, k], b"), "'c' is not on the left side"),
        (gemm(), format!("{GEMM} where simpler"), "cheaper, not simpler"),
    ] {
        let error = client_with([call]).compile(&module(&text), &with_rule(&rule));
        let error = error.unwrap_err().render();
        assert!(error.starts_with("my.rules:1:") && error.contains(expected), "{error}");
    }
}
