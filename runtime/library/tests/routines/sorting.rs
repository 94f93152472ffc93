//! Sorting against the standard library's stable sort.

use std::cmp::Reverse;

use runnel_tensor::ElementType::{self, U8, U16, U32, U64};
use runnel_tensor::{Scalar, Tensor};

use crate::dense::{call, integers, random};

/// Rows of keys with only the bits of `mask`, so that there are ties.
fn keys(element: ElementType, shape: &[usize], mask: u128) -> Tensor {
    let keys = random(element, shape, mask as u64);
    Tensor::from_fn(keys.ty().clone(), |i| Scalar::from_bits(element, keys.get(i).bits() & mask))
}

fn sorted_positions<K: Ord>(
    rows: usize,
    n: usize,
    kept: usize,
    key: impl Fn(usize) -> K,
) -> Vec<usize> {
    let row = |row: usize| {
        let mut positions: Vec<_> = (0..n).collect();
        positions.sort_by_cached_key(|&position| key(row * n + position));
        positions.into_iter().take(kept)
    };
    (0..rows).flat_map(row).collect()
}

#[test]
fn argsort_is_stable_and_lexicographic() {
    let layouts: [&[(ElementType, u128)]; 5] = [
        &[(U32, u128::MAX)],
        &[(U32, 0xff_0300)],
        &[(U64, 0x8000_0001_0000_ff0f)],
        &[(U8, 1), (U16, 0x101), (U64, u128::MAX)],
        &[(U16, 0)],
    ];
    for (case, layout) in layouts.into_iter().enumerate() {
        for (rows, n) in [(3, 1), (3, 20), (2, 1500), (usize::from(case < 2), 70_000)] {
            let keys: Vec<_> =
                layout.iter().map(|&(element, mask)| keys(element, &[rows, n], mask)).collect();
            let expected = sorted_positions(rows, n, n, |i| {
                keys.iter().map(|key| key.get(i)).collect::<Vec<_>>()
            });
            assert_eq!(integers(&call("argsort", &keys)[0]), expected, "{layout:?} of {n}");
        }
    }
}

#[test]
fn top_k_prefers_the_lower_position() {
    for (element, mask) in [(U8, 3), (U16, 0xff), (U32, u128::MAX), (U64, u128::MAX), (U64, 0)] {
        for (n, k) in [(1, 1), (5, 0), (9, 9), (19, 1), (700, 5), (700, 300)] {
            let shuffled = keys(element, &[2, n], mask);
            let ascending =
                Tensor::from_fn(shuffled.ty().clone(), |i| Scalar::from_int(element, i as i128));
            for keys in [shuffled, ascending] {
                let expected = sorted_positions(2, n, k, |i| Reverse(keys.get(i)));
                assert_eq!(integers(&call(&format!("top_k(k={k})"), &[keys])[0]), expected);
            }
        }
    }
}
