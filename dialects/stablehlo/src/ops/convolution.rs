//! Convolution.

use runnel_core::{Datum, Evaluation, Interpreter, OpView, Operation, ensure};
use runnel_tensor::{Indices, Scalar};

use super::dot::verify_precision;
use super::window::window_counts;
use super::{element_at, generate, pick, place};
use crate::scalar::add_product;
use crate::types::{Inferred, Size, agree, distinct_dimensions, operands, result, same_elements};
use crate::{Convolution, StableHlo};

pub fn convolution_type(op: OpView<'_>) -> Inferred {
    let (types @ [lhs, rhs], convolution) = (&operands(op)?, Convolution::of(op.op));
    same_elements(types, "C27")?;
    verify_precision(op)?;
    let rank = lhs.rank();
    ensure!(rhs.rank() == rank, "needs {lhs} and {rhs} to have one rank (C1)");
    let layouts @ [input, kernel, output] = &convolution.dimensions.layouts();
    let names = [("input", "C12, C13"), ("kernel", "C17, C18"), ("output", "C19, C20")];
    for (layout, (name, label)) in layouts.iter().zip(names) {
        ensure!(
            layout.len() == rank,
            "names {} {name} dimensions, not {rank} ({label})",
            layout.len()
        );
        distinct_dimensions(layout, rank, &format!("the {name} dimensions"), label)?;
    }
    let (features, batches) = (convolution.feature_group_count, convolution.batch_group_count);
    ensure!(features as i64 > 0 && batches as i64 > 0, "needs positive group counts (C21, C22)");
    ensure!(features == 1 || batches == 1, "cannot group both features and batches (C23)");
    let (input, kernel) = (lhs.sizes(input), rhs.sizes(kernel));
    for (size, groups, what) in [
        (input[0], batches, "the input's batch (C10)"),
        (input[1], features, "the input's features (C11)"),
        (kernel[1], batches * features, "the kernel's output features (C15, C16)"),
    ] {
        ensure!(
            size.is_none_or(|size| size % groups == 0),
            "cannot make {groups} groups of {what}"
        );
    }
    let per_group = |size: Size, groups: usize| size.map(|size| size / groups);
    let fits = agree(per_group(input[1], features), kernel[0]);
    ensure!(fits, "needs as many input features in {rhs} as in a group of {lhs} (C14)");
    let reversals = convolution.window_reversal.len();
    ensure!(
        reversals == rank - 2,
        "needs {} items in window_reversal, not {reversals} (C9)",
        rank - 2
    );
    let window = convolution.window(kernel[2..].iter().map(|size| size.unwrap_or(1)).collect());
    let counts = window_counts(op, &window, &input[2..])?.into_iter().zip(&kernel[2..]);
    let counts =
        counts.map(|(count, size)| size.and(count).filter(|_| op.is(StableHlo::Convolution)));
    let sizes: Vec<_> =
        [per_group(input[0], batches), kernel[1]].into_iter().chain(counts).collect();
    let mut shape = vec![None; rank];
    place(&mut shape, output, &sizes);
    result(op)?.reshaped(shape)
}

pub fn convolution(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (lhs, rhs, ty) = (x[0].tensor()?, x[1].tensor()?, interpreter.result_type(op, 0)?);
    let convolution = Convolution::of(op);
    let [input, kernel, output] = &convolution.dimensions.layouts();
    let (input_sizes, kernel_sizes) = (pick(&lhs.ty().shape, input), pick(&rhs.ty().shape, kernel));
    let window = convolution.window(kernel_sizes[2..].to_vec());
    let (features, batches) = (convolution.feature_group_count, convolution.batch_group_count);
    let zero = Scalar::zero(ty.element);
    let (mut from, mut weight) = (vec![0; ty.rank()], vec![0; ty.rank()]);
    generate(ty, |index| {
        let at = pick(index, output);
        let group = at[1] / (kernel_sizes[1] / (features * batches));
        from[input[0]] = group % batches * (input_sizes[0] / batches) + at[0];
        weight[kernel[1]] = at[1];
        let mut sum = zero;
        for offset in Indices::new(&kernel_sizes[2..]) {
            let source = |d: usize| {
                let reversed = convolution.window_reversal[d];
                let offset = if reversed { kernel_sizes[d + 2] - 1 - offset[d] } else { offset[d] };
                window.source(d, at[d + 2], offset, input_sizes[d + 2])
            };
            let source: Option<Vec<_>> = (0..offset.len()).map(source).collect();
            place(&mut from, &input[2..], source.as_deref().unwrap_or_default());
            place(&mut weight, &kernel[2..], &offset);
            for feature in 0..kernel_sizes[0] {
                from[input[1]] = group % features * kernel_sizes[0] + feature;
                weight[kernel[0]] = feature;
                let value = if source.is_some() { element_at(lhs, &from) } else { zero };
                sum = add_product(sum, value, element_at(rhs, &weight));
            }
        }
        Ok(sum)
    })
}
