//! Triangular systems of equations.

use faer::linalg::matmul::matmul_with_conj;
use faer::{Accum, Conj, MatMut, MatRef, Par};

use crate::number::{Number, divide};

/// Systems up to this order are solved by substitution, and larger ones by halves.
const SUBSTITUTION_ORDER: usize = 8;

/// The right-hand sides that are substituted together.
const TILE_COLUMNS: usize = 16;

/// The form of `op(a) x = b` or `x op(a) = b`.
#[derive(Clone, Copy, Debug)]
pub struct TriangularSystem {
    /// Whether `a` stands on the left of `x`.
    pub left_side: bool,
    /// Whether the lower triangle of `a` is read, rather than the upper.
    pub lower: bool,
    /// Whether the diagonal of `a` counts as ones.
    pub unit_diagonal: bool,
    /// Whether `op` transposes.
    pub transpose: bool,
    /// Whether `op` conjugates.
    pub conjugate: bool,
}

pub(crate) fn trsm<T: Number>(
    system: TriangularSystem,
    (m, n): (usize, usize),
    a: &[T],
    x: &mut [T],
) {
    let order = if system.left_side { m } else { n };
    let a = MatRef::from_row_major_slice(a, order, order);
    let x = MatMut::from_row_major_slice_mut(x, m, n);
    // A system on the right is the transpose of one on the left.
    let x = if system.left_side { x } else { x.transpose_mut() };
    let transposed = system.transpose == system.left_side;
    let a = if transposed { a.transpose() } else { a };
    let conj = if system.conjugate { Conj::Yes } else { Conj::No };
    solve(a, system.lower != transposed, system.unit_diagonal, conj, x);
}

/// Overwrites `x` with the solution of `a x = x`.
///
/// faer's solver multiplies by reciprocals, which rounds twice and overflows on a tiny diagonal.
pub(crate) fn solve<T: Number>(a: MatRef<T>, lower: bool, unit: bool, conj: Conj, x: MatMut<T>) {
    let n = a.nrows();
    if n <= SUBSTITUTION_ORDER {
        return match lower {
            true => substitute(a, unit, conj, x),
            false => substitute(a.reverse_rows_and_cols(), unit, conj, x.reverse_rows_mut()),
        };
    }
    let half = (n / 2).next_multiple_of(SUBSTITUTION_ORDER);
    let (top_left, top_right, bottom_left, bottom_right) = a.split_at(half, half);
    let (top, bottom) = x.split_at_row_mut(half);
    let ((first, mut known), coupling, (second, mut unknown)) = match lower {
        true => ((top_left, top), bottom_left, (bottom_right, bottom)),
        false => ((bottom_right, bottom), top_right, (top_left, top)),
    };
    solve(first, lower, unit, conj, known.as_mut());
    multiply(unknown.as_mut(), Accum::Add, -1.0, coupling, conj, known.as_ref());
    solve(second, lower, unit, conj, unknown);
}

/// Forward substitution, on a copy of a few columns at a time, which is contiguous whatever the
/// layout of `x`.
fn substitute<T: Number>(a: MatRef<T>, unit: bool, conj: Conj, mut x: MatMut<T>) {
    let element = |i, j| if conj == Conj::Yes { T::conjugate(a[(i, j)]) } else { a[(i, j)] };
    let mut tile = [[T::of(0.0); TILE_COLUMNS]; SUBSTITUTION_ORDER];
    for start in (0..x.ncols()).step_by(TILE_COLUMNS) {
        let width = TILE_COLUMNS.min(x.ncols() - start);
        let mut block = x.as_mut().subcols_mut(start, width);
        for (j, column) in block.as_ref().col_iter().enumerate() {
            tile.iter_mut().zip(column.iter()).for_each(|(row, &value)| row[j] = value);
        }
        for i in 0..a.nrows() {
            let mut row = tile[i];
            for (j, known) in tile[..i].iter().enumerate() {
                let factor = element(i, j);
                row.iter_mut().zip(known).for_each(|(value, &known)| *value -= factor * known);
            }
            if !unit {
                let diagonal = element(i, i);
                row[..width].iter_mut().for_each(|value| *value = divide(*value, diagonal));
            }
            tile[i] = row;
        }
        for (j, column) in block.as_mut().col_iter_mut().enumerate() {
            column.iter_mut().zip(&tile).for_each(|(value, row)| *value = row[j]);
        }
    }
}

/// Stores or adds `scale * left * right`, with `left` conjugated if `conj` says so.
pub(crate) fn multiply<T: Number>(
    target: MatMut<T>,
    accumulate: Accum,
    scale: f64,
    left: MatRef<T>,
    conj: Conj,
    right: MatRef<T>,
) {
    matmul_with_conj(target, accumulate, left, conj, right, Conj::No, T::of(scale), Par::Seq);
}
