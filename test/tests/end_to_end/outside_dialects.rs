//! Dialects from outside, beyond what `examples/kernels` shows.

use kernels::Kernels;
use runnel::ir::{dialect, op};
use runnel::tensor::{ElementType::F32, TensorType};
use runnel::{Lowering, Module, Options, RnlFile, StableHlo};
use runnel_test::{client, numbers, tensor};

dialect! {
    enum Faulty {
        Endless = op("faulty.endless").operands("x").pure().infer(|op| Ok(op.operand_types()))
            .implements(&[&Lowering(|b, op| Ok(vec![b.apply(Faulty::Endless, &op.operands)?]))]),
        Invalid = op("faulty.invalid").operands("x").pure()
            .implements(&[&Lowering(|b, op| Ok(vec![b.apply(StableHlo::Not, &op.operands)?]))]),
        Mistyped = op("faulty.mistyped").operands("x").pure()
            .implements(&[&Lowering(|b, op| Ok(vec![b.reshape(op.operands[0], &[1, 2])?]))]),
        Opaque = op("faulty.opaque").operands("x").pure(),
    }
}

dialect! {
    enum Rival {
        Add = op("stablehlo.add"),
    }
}

fn parse(op: &str) -> runnel::Result<Module> {
    let mut registry = runnel::registry();
    registry.add_dialect::<Faulty>().add_dialect::<Faulty>();
    let text = format!(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
  %y = \"faulty.{op}\"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}}"
    );
    Module::parse_with(&registry, "test.mlir", &text)
}

#[test]
fn a_faulty_or_missing_lowering_is_a_located_error() {
    let (opaque, options) = (parse("opaque").unwrap(), Options::default());
    for (outcome, message) in [
        (parse("endless").err(), "'faulty.endless' op has a lowering that never reaches StableHLO"),
        (parse("invalid").err(), "note: while lowering this 'faulty.invalid'"),
        (
            parse("mistyped").err(),
            "gives (tensor<2xf32>), but its lowering gives (tensor<1x2xf32>)",
        ),
        (client(|_| ()).compile(&opaque, &options).err(), "'faulty.opaque' op cannot be compiled"),
        (opaque.vjp(&options, &Default::default()).err(), "'faulty.opaque' op has no gradient"),
    ] {
        let error = outcome.expect(message).render();
        assert!(error.starts_with("test.mlir:2:8: error:") && error.contains(message), "{error}");
    }
}

#[test]
fn an_op_cannot_take_the_name_of_another() {
    let mut registry = runnel::registry();
    let error = Module::parse_with(registry.add_dialect::<Rival>(), "test.mlir", "").unwrap_err();
    assert_eq!(error.render(), "error: the op 'stablehlo.add' is registered twice");
}

#[test]
fn a_built_module_runs_and_its_saved_source_needs_no_dialect() {
    let points = TensorType::new(F32, [2, 2]);
    let module = Module::build("distances", std::slice::from_ref(&points), |b, x| {
        Ok(vec![b.apply(Kernels::Sqdist, &[x[0], x[0]])?])
    });
    let (client, options) = (client(|_| ()), Options::default());
    let rnl = client.compile_to_rnl(&module.unwrap(), &options).unwrap();
    let saved = RnlFile::from_bytes(&rnl).unwrap().module().unwrap();
    let x = client.put(tensor(&points, |i| i as f64));
    let results = client.compile(&saved, &options).unwrap().run(&[x]).unwrap();
    assert_eq!(numbers(&results[0]), [0.0, 8.0, 8.0, 0.0]);
}
