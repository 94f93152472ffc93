//! Fourier transforms against the sum that defines them.

use std::f64::consts::TAU;

use num_complex::Complex64;
use runnel_tensor::ElementType::{C64, C128, F32, F64};
use runnel_tensor::{Indices, Tensor, TensorType};

use crate::dense::{assert_close, call, numbers, random};

/// The transform of each item of a batch, at the frequencies within `kept`.
fn by_definition(signal: &Tensor, length: &[usize], kept: &[usize]) -> Vec<Complex64> {
    let mut spectrum = Vec::new();
    for item in numbers(signal).chunks(length.iter().product()) {
        spectrum.extend(Indices::new(kept).map(|frequency| {
            let term = |(point, value): (Vec<usize>, &Complex64)| {
                let turns =
                    |d: usize| (point[d] * frequency[d] % length[d]) as f64 / length[d] as f64;
                value * Complex64::cis(-TAU * (0..length.len()).map(turns).sum::<f64>())
            };
            Indices::new(length).zip(item).map(term).sum::<Complex64>()
        }));
    }
    spectrum
}

#[test]
fn transforms_match_their_definition_and_invert() {
    let lengths: [&[usize]; 8] = [&[1], &[2], &[16], &[15], &[47], &[3, 36], &[4, 1], &[2, 3, 5]];
    for length in lengths {
        for element in [F32, F64, C64, C128] {
            let signal = random(element, &[&[2], length].concat(), 1);
            let (forward, inverse) =
                if element.is_complex() { ("fft", "ifft") } else { ("rfft", "irfft") };
            let spectrum = call(
                &format!("fft(kind={forward}, length={length:?})"),
                std::slice::from_ref(&signal),
            );
            let expected = by_definition(&signal, length, &spectrum[0].ty().shape[1..]);
            assert_close(&numbers(&spectrum[0]), &expected, element);
            let restored = call(&format!("fft(kind={inverse}, length={length:?})"), &spectrum);
            assert_close(&numbers(&restored[0]), &numbers(&signal), element);
        }
    }
}

#[test]
fn the_workspace_is_enough_for_awkward_lengths() {
    for n in (1..200).chain([719, 1031, 1439, 2 * 1439, 37 * 41, 59 * 83, 4099]) {
        for (kind, element, size) in [("fft", C64, n), ("rfft", F64, n), ("irfft", C64, n / 2 + 1)]
        {
            let zeros = Tensor::zeros(TensorType::new(element, [size]));
            let result = call(&format!("fft(kind={kind}, length=[{n}])"), &[zeros]).remove(0);
            assert!(!result.elements().any(|value| value.to_bool()));
        }
    }
}
