//! What has no gradient is named, with its place, and only if a gradient is needed of it.

use runnel_gradient::{Options, grad};

use crate::harness::{parse, try_vjp};

/// The first line of the error for a `@main` whose second line is `body`, which defines `%y`.
fn error(body: &str) -> Option<String> {
    let text = format!(
        "!s = tensor<f64> !m = tensor<3x2xf64> func.func @main(%x: !s, %a: !m, %n: tensor<i32>) -> !s {{\n{body}\nreturn %y : !s }}"
    );
    let error = try_vjp(&parse("bad.mlir", &text), "main").err()?;
    error.to_string().lines().next().map(Into::into)
}

#[track_caller]
fn refuses(body: &str, message: &str) {
    let error = error(body).expect("it should be refused");
    assert!(error.starts_with("bad.mlir:2:") && error.ends_with(message), "{error}");
}

fn counted(first: &str, limit: &str, step: &str) -> String {
    format!(
        "%zero = stablehlo.constant dense<0> : tensor<i32> %one = stablehlo.constant dense<1> : tensor<i32> \
         %i, %y = stablehlo.while(%j = {first}, %p = %x) : tensor<i32>, !s \
         cond {{ %c = stablehlo.compare LT, %j, {limit} : (tensor<i32>, tensor<i32>) -> tensor<i1> stablehlo.return %c : tensor<i1> }} \
         do {{ %k = stablehlo.add %j, {step} : tensor<i32> %q = stablehlo.sine %p : !s stablehlo.return %k, %q : tensor<i32>, !s }}"
    )
}

#[test]
fn a_trip_count_must_be_known() {
    let message = "'stablehlo.while' op has no gradient: its trip count depends on data";
    refuses(&counted("%zero", "%n", "%one"), message);
    refuses(&counted("%n", "%one", "%one"), message);
    refuses(&counted("%zero", "%one", "%n"), message);
    refuses(
        &counted("%zero", "%one", "%zero"),
        "its trip count is not known, and is more than 1048576",
    );
    let unused =
        counted("%zero", "%n", "%one").replace("%y", "%z") + " %y = stablehlo.sine %x : !s";
    assert_eq!(error(&unused), None);
}

#[test]
fn an_op_without_a_gradient_is_named() {
    refuses(
        "%b = stablehlo.set_dimension_size %a, %n, dim = 0 : (!m, tensor<i32>) -> tensor<?x2xf64> \
         %y = stablehlo.reduce(%b init: %x) applies stablehlo.add across dimensions = [0, 1] : (tensor<?x2xf64>, !s) -> !s",
        "whose shape does not follow from those of the inputs",
    );
    refuses(
        "%y = stablehlo.custom_call @mystery(%x) : (!s) -> !s",
        "none is registered for @mystery",
    );
    refuses(
        "%y = chlo.zeta %x, %x : !s, !s -> !s",
        "'chlo.zeta' op has no gradient by its first operand",
    );
    refuses(
        "%shape = stablehlo.constant dense<> : tensor<0xi64> \
         %y = stablehlo.rng %x, %x, %shape, distribution = NORMAL : (!s, !s, tensor<0xi64>) -> !s",
        "'stablehlo.rng' op has no gradient: it draws random numbers",
    );
    refuses(
        "%y = \"stablehlo.all_reduce\"(%x) ({ ^bb0(%p: !s, %q: !s): %r = stablehlo.maximum %p, %q : !s \
         stablehlo.return %r : !s }) {replica_groups = dense<[[0]]> : tensor<1x1xi64>} : (!s) -> !s",
        "'stablehlo.all_reduce' op has no gradient unless its region adds",
    );
}

#[test]
fn a_library_call_with_a_wrong_signature_is_refused() {
    refuses(
        "%y = stablehlo.custom_call @lapack_dgetrf_ffi(%a) : (!m) -> !s",
        "must give (tensor<3x2xf64>, tensor<2xi32>, tensor<i32>)",
    );
    refuses("%y = stablehlo.custom_call @Qr(%x) : (!s) -> !s", "not tensor<f64>");
    refuses("%y = stablehlo.custom_call @ApproxTopK(%x) : (!s) -> !s", "is not a valid ApproxTopK");
    refuses(
        "%y = stablehlo.custom_call @mhlo.topk(%x) : (!s) -> !s",
        "none is registered for @mhlo.topk",
    );
}

#[test]
fn an_op_without_a_gradient_matters_only_where_one_is_needed() {
    let call =
        |operand: &str| format!("%m = stablehlo.custom_call @mystery({operand}) : (!s) -> !s");
    let product = "%y = stablehlo.multiply %x, %m : !s";
    for body in [
        format!("%k = stablehlo.convert %n : (tensor<i32>) -> !s {} {product}", call("%k")),
        format!("%k = stablehlo.floor %x : !s {} {product}", call("%k")),
        format!("{} %k = stablehlo.sign %m : !s %y = stablehlo.multiply %x, %k : !s", call("%x")),
    ] {
        assert_eq!(error(&body), None, "{body}");
    }
}

#[test]
fn a_gradient_needs_one_scalar_and_a_refused_module_is_unchanged() {
    let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = call @same(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func private @same(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }
func.func private @declared(tensor<f32>) -> tensor<f32>";
    let mut module = parse("vector.mlir", text);
    let before = module.to_string();
    let error = grad(&mut module, &Options::default()).unwrap_err().to_string();
    assert!(
        error.starts_with("vector.mlir:3:3: error: a gradient needs one float result"),
        "{error}"
    );
    assert_eq!(module.to_string(), before);
    for (entry, message) in [("absent", "no function @absent"), ("declared", "without a body")] {
        let error = try_vjp(&module, entry).unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }
}
