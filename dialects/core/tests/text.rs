//! Parsing, printing and diagnostics, on builtin and unregistered ops.

use runnel_core::{PrintOptions, Registry, parse, parse_attribute, parse_type};

fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.allow_unregistered_dialects(true);
    registry
}

fn error(text: &str) -> String {
    parse(&registry(), "a.mlir", text).unwrap_err().to_string()
}

#[test]
fn attributes_print_as_they_are_written() {
    for text in [
        "dense<[[1, 2], [3, -4]]> : tensor<2x2xi4>",
        "dense<1.0e-7> : tensor<100000x100000xf32>",
        "dense<[0x7FC00001, -0.0]> : tensor<2xf32>",
        "dense<(1.0,-2.0)> : tensor<complex<f64>>",
        "dense<> : tensor<0x3xi1>",
        "array<i1: true, false>",
        "{a, b = [1, 2 : i32, \"\\22\\FF\"], \"c d\" = @\"e-f\"}",
        "#x.y<a = [1], b = #x<kind A>>",
        "#sdy.op_sharding_rule<([i, j])->([k]) {i=2, j=3}, custom>",
        "affine_map<(d0) -> (d0)>",
    ] {
        assert_eq!(parse_attribute(&registry(), text).unwrap().to_string(), text);
    }
}

#[test]
fn types_print_as_they_are_written() {
    for text in
        ["tensor<?x0xbf16, #x.y<3, ?>>", "tuple<!x.y<f32>, tensor<*xi1>>", "() -> (f32, index)"]
    {
        assert_eq!(parse_type(text).unwrap().to_string(), text);
    }
}

#[test]
fn hexadecimal_data_reads_back() {
    let packed = parse_attribute(&registry(), r#"dense<"0x0501"> : tensor<9xi1>"#).unwrap();
    assert_eq!(packed.to_integers().unwrap(), [1, 0, 1, 0, 0, 0, 0, 0, 1]);
    let numbers: Vec<_> = (0..200).map(|i| i.to_string()).collect();
    let long = format!("dense<[{}]> : tensor<200xi16>", numbers.join(", "));
    let long = parse_attribute(&registry(), &long).unwrap();
    assert!(long.to_string().starts_with("dense<\"0x00000100"));
    assert_eq!(parse_attribute(&registry(), &long.to_string()).unwrap(), long);
}

const PROGRAM: &str = r#"
#name = loc("x")
module @m attributes {a = 1} {
  func.func public @main(%x: f32 {b} loc(#name)) -> (f32 {c = "d"}) {
    %0:2 = "t.pair"(%x) <{e = dense_resource<blob> : tensor<2xi8>}> ({
    ^bb0(%y: f32):
      "t.end"(%x, %y) : (f32, f32) -> ()
    }) : (f32) -> (f32, f32) loc(#call)
    %1 = call @f(%0#1) : (f32) -> f32
    return %1 : f32
  }
  func.func private @f(f32) -> f32
}
#file = loc("f.py":3:4 to :9)
#call = loc("exp"(callsite("f"(#file) at "g.py":1:1)))
{-# dialect_resources: { builtin: { blob: "0x010000000708" } } #-}
"#;

#[test]
fn both_syntaxes_give_the_same_module() {
    let module = parse(&registry(), "a.mlir", PROGRAM).unwrap();
    let mut options = PrintOptions::default();
    options.generic = true;
    for text in [module.to_string(), module.print(options)] {
        assert_eq!(parse(&registry(), "b.mlir", &text).unwrap().to_string(), module.to_string());
    }
    assert!(module.to_string().contains("e = dense<[7, 8]> : tensor<2xi8>"));
}

#[test]
fn locations_follow_their_aliases() {
    let module = parse(&registry(), "a.mlir", PROGRAM).unwrap();
    let body = module.function("main").unwrap().body();
    assert_eq!(module.value_name(body.arguments[0]), Some("x"));
    let origin = body.ops[0].location.origin().unwrap();
    assert_eq!(origin.name.as_deref(), Some("exp"));
    assert_eq!(origin.position.as_ref().unwrap().to_string(), "f.py:3:4");
    assert_eq!(body.ops[0].regions[0].captured_values(), body.arguments);
}

#[test]
fn an_error_shows_its_line() {
    let expected = "a.mlir:2:10: error: %y is not defined\n  return %y : f32\n         ^";
    assert_eq!(error("func.func @f() {\n  return %y : f32\n}"), expected);
}

#[test]
fn an_error_names_an_invisible_character() {
    assert!(error("%0\u{A0}= \"t.a\"() : () -> f32").contains("invisible character U+00A0"));
    assert!(error("\x1B[1mmodule {}").contains("invisible character U+001B"));
    assert!(!error("module\t(").contains("invisible"));
}

#[test]
fn every_truncation_gives_a_located_error_or_a_module() {
    for end in 0..PROGRAM.len() {
        if let Err(error) = parse(&registry(), "a.mlir", &PROGRAM[..end]) {
            assert!(error.to_string().starts_with("a.mlir:"), "{error}");
        }
    }
}

#[test]
fn nesting_and_expansion_are_bounded() {
    assert!(error(&format!("#a = {}", "[".repeat(100_000))).contains("nested more than"));
    let doubling: String = (0..60).map(|i| format!("#a{} = [#a{i}, #a{i}]\n", i + 1)).collect();
    assert!(error(&format!("#a0 = 1\n{doubling}")).contains("expands too many"));
    let (long, uses) = (["1"; 10_000].join(", "), ["#a"; 10_000].join(", "));
    let text = format!("#a = [{long}]\nmodule attributes {{b = [{uses}]}} {{}}");
    assert!(error(&text).contains("#a is too long to be used this often"));
    let deep = "\"t.a\"() ({".repeat(63) + &"}) : () -> ()".repeat(63);
    assert_eq!(parse(&registry(), "a.mlir", &deep).unwrap().to_string().lines().count(), 128);
}
