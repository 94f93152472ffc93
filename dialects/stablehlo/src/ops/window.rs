//! Ops on a window that slides over a tensor.

use runnel_core::{
    Attribute, Datum, Evaluation, Interpreter, OpError, OpView, Operation, Type, ensure,
};
use runnel_tensor::{ElementType, Indices, Tensor};

use super::reduction::{accumulator_types, apply, fold};
use crate::types::{
    Inferred, Ranked, Size, checked_size, common_shape, operands, region_signature, same_elements,
    scalar, shapes_agree,
};
use crate::{StableHlo, Window};

/// Checks `window`, and gives the number of its places along each dimension of `shape`.
pub fn window_counts(
    op: OpView<'_>,
    window: &Window,
    shape: &[Size],
) -> Result<Vec<Size>, OpError> {
    let rank = shape.len();
    let [labels @ .., padding_label] = match op.kind() {
        Some(StableHlo::ReduceWindow) => ["C4, C5", "C6, C7", "C8, C9", "C10, C11", "C12"],
        Some(StableHlo::SelectAndScatter) => ["C4, C5", "C6, C7", "C2", "C2", "C8"],
        _ => ["the kernel", "C2, C3", "C5, C6", "C7, C8", "C4"],
    };
    let lists = [
        (&window.window_dimensions, "window dimensions"),
        (&window.window_strides, "window strides"),
        (&window.base_dilations, "dilations of the input"),
        (&window.window_dilations, "dilations of the window"),
    ];
    for ((list, name), label) in lists.into_iter().zip(labels) {
        ensure!(list.len() == rank, "needs {rank} {name}, not {} ({label})", list.len());
        ensure!(list.iter().all(|&value| value as i64 > 0), "needs positive {name} ({label})");
    }
    if let Some(ty) = op.attribute("padding").and_then(Attribute::as_dense).map(|it| it.ty()) {
        let fits = ty.element.is_integer() && (ty.shape == [rank, 2] || ty.shape == [0, 2]);
        ensure!(fits, "needs padding of type tensor<{rank}x2xi64>, not {ty} ({padding_label})");
    }
    let count = |(d, size): (usize, &Size)| {
        size.map(|size| checked_size(window.count(d, size), "windows")).transpose()
    };
    shape.iter().enumerate().map(count).collect()
}

/// The position in `input` of each element of the window at `index`, or `None` for padding.
fn positions(window: &Window, input: &Tensor, index: &[usize]) -> Vec<Option<usize>> {
    let position = |offset: Vec<usize>| {
        input.ty().shape.iter().enumerate().try_fold(0, |position, (d, &size)| {
            Some(position * size + window.source(d, index[d], offset[d], size)?)
        })
    };
    Indices::new(&window.window_dimensions).map(position).collect()
}

pub fn reduce_window_type(op: OpView<'_>) -> Inferred {
    let types = Ranked::all(&op.operand_types())?;
    let (inputs, initial_values) = types.split_at(types.len() / 2);
    let window = Window::of(op.op);
    let shape = window_counts(op, &window, &common_shape(inputs, "C2")?)?;
    let kept: Vec<_> = window.window_dimensions.iter().copied().map(Some).collect();
    let elements = accumulator_types(op, 0, inputs, initial_values, &kept, "C13")?;
    Ok(elements.into_iter().map(|element| Type::ranked(element, shape.clone())).collect())
}

pub fn reduce_window(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (window, input) = (Window::of(op), x[0].tensor()?);
    fold(interpreter, op, x, |index| positions(&window, input, index))
}

pub fn select_and_scatter_type(op: OpView<'_>) -> Inferred {
    let types @ [operand, source, _] = &operands(op)?;
    same_elements(&types[..2], "C1")?;
    let counts = window_counts(op, &Window::of(op.op), &operand.shape)?;
    let expected = Type::ranked(source.element, counts.clone());
    ensure!(shapes_agree(&counts, &source.shape), "needs a source of type {expected} (C2)");
    let pair = [operand.element; 2].map(scalar);
    region_signature(op, 0, (&pair, &[scalar(ElementType::Bool)]), "select (C9)")?;
    operand.converted(accumulator_types(op, 1, &types[1..2], &types[2..], &[], "C10")?[0])
}

pub fn select_and_scatter(
    interpreter: &mut Interpreter<'_>,
    op: &Operation,
    x: &[Datum],
) -> Evaluation {
    let (operand, source, initial) = (x[0].tensor()?, x[1].tensor()?, x[2].tensor()?.get(0));
    let window = Window::of(op);
    let mut result = Tensor::from_fn(interpreter.result_type(op, 0)?, |_| initial);
    for (index, value) in source.ty().indices().zip(source.elements()) {
        let mut candidates = positions(&window, operand, &index).into_iter().flatten();
        let Some(mut selected) = candidates.next() else { continue };
        for candidate in candidates {
            let pair = [operand.get(selected), operand.get(candidate)];
            if !apply(interpreter, &op.regions[0], pair)?[0].to_bool() {
                selected = candidate;
            }
        }
        let combined = apply(interpreter, &op.regions[1], [result.get(selected), value])?;
        result.set(selected, combined[0]);
    }
    Ok(vec![result.into()])
}
