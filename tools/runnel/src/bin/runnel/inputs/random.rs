//! Inputs that are drawn at random.

use rand::Rng;
use rand_chacha::ChaCha8Rng;
use runnel::tensor::{ElementKind, ElementType, Scalar, TensorType};
use runnel::{Buffer, Device, Result};

pub fn draw(device: &Device, ty: &TensorType, random: &mut ChaCha8Rng) -> Result<Buffer> {
    let part = ty.element.real();
    device.fill(ty.clone(), |data| {
        for bytes in data.chunks_exact_mut(part.bytes()) {
            bytes.copy_from_slice(&number(part, random).bits().to_le_bytes()[..part.bytes()]);
        }
        Ok(())
    })
}

/// A standard normal float, a small integer or a fair coin.
fn number(element: ElementType, random: &mut ChaCha8Rng) -> Scalar {
    match element.kind() {
        ElementKind::Bool => Scalar::from_bool(random.random()),
        ElementKind::Signed | ElementKind::Unsigned => {
            Scalar::from_int(element, random.random_range(0..10))
        }
        ElementKind::Float | ElementKind::Complex => {
            let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
            Scalar::from_f64(
                element,
                radius * (std::f64::consts::TAU * random.random::<f64>()).cos(),
            )
        }
    }
}
