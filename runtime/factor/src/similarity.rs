//! Unitary similarities that make a matrix Hessenberg or tridiagonal.
//!
//! The work is done in complex doubles for every type. A real matrix stays real throughout.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::temp_mat_zeroed;
use faer::mat::AsMatMut;
use faer::{ColRef, MatMut};
use num_complex::Complex64;

use crate::number::{Number, for_each_index, hermitian_element, store};
use crate::qr::{make_reflector, reflect};
use crate::scratch::bytes_for;

pub(crate) fn similarity_scratch(n: usize) -> usize {
    bytes_for::<Complex64>(&[(n, n), (n, n)], StackReq::EMPTY)
}

/// Multiplies `target` on the right by one reflector, whose first element counts as one.
pub(crate) fn reflect_rows(v: ColRef<Complex64>, tau: Complex64, target: MatMut<Complex64>) {
    let at = |j: usize| if j == 0 { Complex64::ONE } else { v[j] };
    for mut row in target.row_iter_mut() {
        let weight = tau * (0..v.nrows()).map(|j| row[j] * at(j)).sum::<Complex64>();
        (0..v.nrows()).for_each(|j| row[j] -= weight * at(j).conj());
    }
}

/// Clears column `j` below its subdiagonal, leaves the reflector there, and returns its `tau`.
pub(crate) fn reduce_column(a: MatMut<Complex64>, j: usize) -> Complex64 {
    let (first, mut rest) = a.split_at_col_mut(j + 1);
    let mut v = first.col_mut(j).get_mut(j + 1..);
    let tau = make_reflector(v.as_mut());
    reflect_rows(v.as_ref(), tau, rest.as_mut());
    reflect(v.as_ref(), tau.conj(), rest.get_mut(j + 1.., ..));
    tau
}

pub(crate) fn gehrd<T: Number>(
    n: usize,
    a: &[T],
    reduced: &mut [T],
    tau: &mut [T],
    stack: &mut MemStack,
) {
    let (mut work, _) = temp_mat_zeroed::<Complex64, _, _>(n, n, stack);
    let mut work = work.as_mat_mut();
    for_each_index((n, n), |i, j| work[(i, j)] = a[i * n + j].widen());
    for (j, tau) in tau.iter_mut().enumerate() {
        *tau = T::narrow(reduce_column(work.as_mut(), j));
    }
    store(work.as_ref(), reduced);
}

/// LAPACK reduces an upper triangle from the last column, which is the lower case in a mirror.
pub(crate) fn sytrd<T: Number, R: Number>(
    n: usize,
    lower: bool,
    a: &[T],
    [reduced, tau]: [&mut [T]; 2],
    [diagonal, beside]: [&mut [R]; 2],
    stack: &mut MemStack,
) {
    let mirror = |i: usize, count: usize| if lower { i } else { count - 1 - i };
    let (mut work, _) = temp_mat_zeroed::<Complex64, _, _>(n, n, stack);
    let mut work = work.as_mat_mut();
    for_each_index((n, n), |i, j| {
        let element = hermitian_element(a, n, lower, i.max(j), i.min(j)).widen();
        work[(mirror(i, n), mirror(j, n))] = if i < j { element.conj() } else { element };
    });
    reduced.copy_from_slice(a);
    for j in 0..n {
        work[(j, j)].im = 0.0;
        diagonal[mirror(j, n)] = R::narrow(work[(j, j)]);
        if j + 1 < n {
            let factor = reduce_column(work.as_mut().get_mut(j.., j..), 0);
            tau[mirror(j, n - 1)] = T::narrow(factor);
            beside[mirror(j, n - 1)] = R::narrow(work[(j + 1, j)]);
        }
        (j..n).for_each(|i| reduced[mirror(i, n) * n + mirror(j, n)] = T::narrow(work[(i, j)]));
    }
}
