//! Programs that cannot be streamed.

use runnel::tensor::{ElementType, TensorType};
use runnel::{Client, Error, Module};
use runnel_test::options;

use super::harness::{Case, LIMIT, ROWS, TARGETS, samples};
use super::programs::factor_sums;

#[test]
fn one_large_factorisation_needs_exactly_the_limit_that_its_refusal_names() {
    let case = Case::new("Cholesky", &[samples(&[ROWS], 1)], factor_sums);
    for target in TARGETS {
        let message = case.refusal(target, LIMIT).expect("the matrix is larger than the limit");
        assert!(message.contains("does not fit the memory limit of 48 KiB"), "{message}");
        assert!(case.assert_smallest_limit_is_exact(target) >= ROWS * ROWS * size_of::<f32>());
    }
}

#[test]
fn a_huge_factorisation_is_refused_before_anything_is_allocated() {
    let points = TensorType::new(ElementType::F32, [100_000]);
    let module = Module::build("huge", &[points], factor_sums).unwrap();
    let client = Client::default();
    let options = options(|options| options.memory_limit = 256 << 20);
    let Err(Error::Program(diagnostic)) = client.compile(&module, &options) else {
        panic!("a matrix of 37 GiB must be refused");
    };
    let message = diagnostic.to_string();
    assert!(message.starts_with(file!()), "{message}");
    assert!(message.contains("takes 37.3 GiB and cannot be streamed, because"), "{message}");
    assert_eq!(client.allocator().usage().peak_bytes, 0);
}
