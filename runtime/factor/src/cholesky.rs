//! The Cholesky factorisation.

use faer::Par;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::temp_mat_zeroed;
use faer::mat::AsMatMut;

use crate::number::{Number, for_each_index, hermitian_element};
use crate::scratch::bytes_for;

pub(crate) fn potrf_scratch<T: Number>(n: usize) -> usize {
    bytes_for::<T>(&[(n, n)], cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()))
}

pub(crate) fn potrf<T: Number>(
    n: usize,
    lower: bool,
    a: &[T],
    factor: &mut [T],
    stack: &mut MemStack,
) -> i32 {
    let (mut work, stack) = temp_mat_zeroed::<T, _, _>(n, n, stack);
    let mut work = work.as_mat_mut();
    for_each_index((n, n), |i, j| {
        if i >= j {
            work[(i, j)] = hermitian_element(a, n, lower, i, j);
        }
    });
    let outcome =
        cholesky_in_place(work.as_mut(), Default::default(), Par::Seq, stack, Default::default());
    for_each_index((n, n), |i, j| match (i >= j, lower) {
        (true, true) => factor[i * n + j] = work[(i, j)],
        (true, false) => factor[j * n + i] = work[(i, j)].conjugate(),
        (false, _) => {}
    });
    match outcome {
        Ok(_) => 0,
        Err(LltError::NonPositivePivot { index }) => index as i32 + 1,
    }
}
