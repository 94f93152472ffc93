//! A program with the dialect's ops, compiled and differentiated.

use runnel::tensor::{ElementType::F32, Scalar, Tensor, TensorType};
use runnel::{Client, Extensions, Module, Options};

#[test]
fn the_energy_of_two_points_has_its_value_and_its_gradient() -> runnel::Result<()> {
    let mut registry = runnel::registry();
    registry.add_dialect::<kernels::Kernels>();
    let module = Module::parse_with(&registry, "energy.mlir", include_str!("../energy.mlir"))?;

    let (client, options) = (Client::default(), Options::default());
    let energy = client.compile(&module, &options)?;
    let gradient = client.compile(&module.grad(&options, &Extensions::default())?, &options)?;

    let points = [0.0, 0.0, 0.0, 0.3, 0.4, 0.0];
    let x = Tensor::from_fn(TensorType::new(F32, [2, 3]), |i| Scalar::from_f64(F32, points[i]));
    let x = [client.put(x)];
    let r = 5f64.sqrt();
    let value = energy.run(&x)?[0].to_tensor()?.get(0).to_f64();
    assert!((value - 2.0 - 2.0 * (1.0 + r + r * r / 3.0) * (-r).exp()).abs() < 1e-5);
    let pull = 40.0 / 3.0 * (1.0 + r) * (-r).exp();
    let slopes = gradient.run(&x)?[0].to_tensor()?;
    for (slope, gap) in slopes.elements().zip([0.3, 0.4, 0.0, -0.3, -0.4, 0.0]) {
        assert!((slope.to_f64() - pull * gap).abs() < 1e-5);
    }
    Ok(())
}
