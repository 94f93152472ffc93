//! Hermitian eigenproblems and singular values.
//!
//! The work is done in a type `W` of double precision, which halves the code that faer generates.
//! The matrix is first scaled by a power of two, so that no square inside overflows.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::temp_mat_zeroed;
use faer::mat::AsMatMut;
use faer::{MatMut, MatRef, Par};
use num_complex::Complex64;

use crate::number::{Number, for_each_index, hermitian_element, store};
use crate::scratch::bytes_for;

/// Fills `work` with `element(i, j)` over a power of two, and returns that, or `None` if an
/// element is not finite.
pub(crate) fn load_scaled<W: Number>(
    mut work: MatMut<W>,
    element: impl Fn(usize, usize) -> Complex64,
) -> Option<f64> {
    let (mut greatest, mut finite) = (0.0f64, true);
    for_each_index(work.shape(), |i, j| {
        let value = element(i, j);
        finite &= value.is_finite();
        greatest = greatest.max(value.re.abs()).max(value.im.abs());
    });
    let exponent_bits = f64::INFINITY.to_bits();
    let scale = f64::from_bits(greatest.to_bits() & exponent_bits).max(f64::MIN_POSITIVE);
    for_each_index(work.shape(), |i, j| {
        work[(i, j)] = W::narrow(element(i, j).scale(scale.recip()))
    });
    finite.then_some(scale)
}

/// Writes the first column of `values`, with the scaling undone.
pub(crate) fn store_values<W: Number, T: Number>(values: MatRef<W>, scale: f64, target: &mut [T]) {
    for (i, value) in target.iter_mut().enumerate() {
        *value = T::narrow(values[(i, 0)].widen().scale(scale));
    }
}

/// The number of columns to allocate for vectors that may not be wanted.
pub(crate) fn width(wanted: bool, columns: usize) -> usize {
    if wanted { columns } else { 0 }
}

pub(crate) fn eigenvectors(wanted: bool) -> ComputeEigenvectors {
    if wanted { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

pub(crate) fn syevd_scratch<W: Number>(n: usize, vectors: bool) -> usize {
    if n == 0 {
        return 0;
    }
    let solver =
        evd::self_adjoint_evd_scratch::<W>(n, eigenvectors(vectors), Par::Seq, Default::default());
    bytes_for::<W>(&[(n, n), (n, 1), (n, width(vectors, n))], solver)
}

pub(crate) fn syevd<T: Number<Real: Number>, W: Number>(
    n: usize,
    lower: bool,
    a: &[T],
    values: &mut [T::Real],
    vectors: Option<&mut [T]>,
    stack: &mut MemStack,
) -> Option<()> {
    if n == 0 {
        return Some(());
    }
    let (mut work, stack) = temp_mat_zeroed::<W, _, _>(n, n, stack);
    let (mut s, stack) = temp_mat_zeroed::<W, _, _>(n, 1, stack);
    let (mut u, stack) = temp_mat_zeroed::<W, _, _>(n, width(vectors.is_some(), n), stack);
    let (mut work, mut s, mut u) = (work.as_mat_mut(), s.as_mat_mut(), u.as_mat_mut());
    let scale = load_scaled(work.as_mut(), |i, j| match i >= j {
        true => hermitian_element(a, n, lower, i, j).widen(),
        false => Complex64::ZERO,
    })?;
    let diagonal = s.as_mut().col_mut(0).as_diagonal_mut();
    let wanted = vectors.is_some().then_some(u.as_mut());
    evd::self_adjoint_evd(work.as_ref(), diagonal, wanted, Par::Seq, stack, Default::default())
        .ok()?;
    store_values(s.as_ref(), scale, values);
    store(u.as_ref(), vectors.unwrap_or_default());
    Some(())
}

/// The numbers of columns of `u` and of `v`.
fn singular_widths((m, n): (usize, usize), vectors: bool, full: bool) -> (usize, usize) {
    let (u, v) = if full { (m, n) } else { (m.min(n), m.min(n)) };
    (width(vectors, u), width(vectors, v))
}

pub(crate) fn gesdd_scratch<W: Number>((m, n): (usize, usize), vectors: bool, full: bool) -> usize {
    let (u, v) = singular_widths((m, n), vectors, full);
    let mode = |rows, columns| match columns {
        0 => ComputeSvdVectors::No,
        _ if columns == rows => ComputeSvdVectors::Full,
        _ => ComputeSvdVectors::Thin,
    };
    let solver = svd::svd_scratch::<W>(m, n, mode(m, u), mode(n, v), Par::Seq, Default::default());
    bytes_for::<W>(&[(m, n), (m.min(n), 1), (m, u), (n, v)], solver)
}

pub(crate) fn gesdd<T: Number<Real: Number>, W: Number>(
    (m, n): (usize, usize),
    full: bool,
    a: &[T],
    values: &mut [T::Real],
    vectors: Option<(&mut [T], &mut [T])>,
    stack: &mut MemStack,
) -> Option<()> {
    let wanted = vectors.is_some();
    let (u_width, v_width) = singular_widths((m, n), wanted, full);
    let (mut work, stack) = temp_mat_zeroed::<W, _, _>(m, n, stack);
    let (mut s, stack) = temp_mat_zeroed::<W, _, _>(m.min(n), 1, stack);
    let (mut u, stack) = temp_mat_zeroed::<W, _, _>(m, u_width, stack);
    let (mut v, stack) = temp_mat_zeroed::<W, _, _>(n, v_width, stack);
    let (mut work, mut s) = (work.as_mat_mut(), s.as_mat_mut());
    let (mut u, mut v) = (u.as_mat_mut(), v.as_mat_mut());
    let scale = load_scaled(work.as_mut(), |i, j| a[i * n + j].widen())?;
    if m.min(n) == 0 {
        (0..u_width).for_each(|i| u[(i, i)] = W::of(1.0));
        (0..v_width).for_each(|i| v[(i, i)] = W::of(1.0));
    } else {
        let diagonal = s.as_mut().col_mut(0).as_diagonal_mut();
        let (left, right) = (wanted.then_some(u.as_mut()), wanted.then_some(v.as_mut()));
        svd::svd(work.as_ref(), diagonal, left, right, Par::Seq, stack, Default::default()).ok()?;
    }
    store_values(s.as_ref(), scale, values);
    if let Some((left, right)) = vectors {
        store(u.as_ref(), left);
        store(v.as_ref().transpose(), right);
        right.iter_mut().for_each(|value| *value = value.conjugate());
    }
    Some(())
}
