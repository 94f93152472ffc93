//! Ops that read, write or add a rectangular part of a tensor.

use runnel_core::{Datum, Evaluation, Interpreter, OpError, OpView, Operation, ensure};

use super::{element_at, generate};
use crate::StableHlo;
use crate::types::{
    INTEGER, Inferred, Ranked, Size, Verdict, checked_size, operands, per_dimension, same_elements,
};

pub fn pad_type(op: OpView<'_>) -> Inferred {
    let types @ [operand, value] = &operands(op)?;
    same_elements(types, "C1")?;
    ensure!(value.rank() == 0, "needs a padding value of rank 0, not {value}");
    let list = |name| per_dimension(op, name, operand.rank(), "C2");
    let (low, high, interior) =
        (list("edge_padding_low")?, list("edge_padding_high")?, list("interior_padding")?);
    ensure!(interior.iter().all(|&gap| gap >= 0), "has a negative interior_padding (C3)");
    let padded = |d: usize, size: usize| {
        let gaps = size.saturating_sub(1) as i128 * i128::from(interior[d]);
        checked_size(size as i128 + gaps + i128::from(low[d]) + i128::from(high[d]), "C4")
    };
    let sizes = operand
        .shape
        .iter()
        .enumerate()
        .map(|(d, size)| size.map(|size| padded(d, size)).transpose());
    operand.reshaped(sizes.collect::<Result<_, _>>()?)
}

pub fn pad(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, value) = (x[0].tensor()?, x[1].tensor()?.get(0));
    let (low, interior) = (op.integers("edge_padding_low"), op.integers("interior_padding"));
    generate(interpreter.result_type(op, 0)?, |index| {
        let source = |(d, &size): (usize, &usize)| {
            let (offset, step) =
                (index[d] as i128 - i128::from(low[d]), i128::from(interior[d]) + 1);
            usize::try_from(offset / step).ok().filter(|&at| offset % step == 0 && at < size)
        };
        let source: Option<Vec<_>> = operand.ty().shape.iter().enumerate().map(source).collect();
        Ok(source.map_or(value, |source| element_at(operand, &source)))
    })
}

pub fn slice_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    let list = |name| per_dimension(op, name, operand.rank(), "C2");
    let (starts, limits, strides) =
        (list("start_indices")?, list("limit_indices")?, list("strides")?);
    let mut shape = Vec::new();
    for (d, size) in operand.shape.iter().enumerate() {
        let (start, limit) = (starts[d], limits[d]);
        let inside = 0 <= start && start <= limit && size.is_none_or(|size| limit as usize <= size);
        ensure!(
            inside,
            "takes {start}:{limit}, which is not within dimension {d} of {operand} (C3)"
        );
        ensure!(strides[d] > 0, "needs positive strides (C4)");
        shape.push(Some(((limit - start) as usize).div_ceil(strides[d] as usize)));
    }
    operand.reshaped(shape)
}

pub fn slice(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, starts, strides) =
        (x[0].tensor()?, op.sizes("start_indices"), op.sizes("strides"));
    generate(interpreter.result_type(op, 0)?, |index| {
        let source: Vec<_> = (0..index.len()).map(|d| starts[d] + index[d] * strides[d]).collect();
        Ok(element_at(operand, &source))
    })
}

/// Checks a part of `operand` with these sizes, whose start is the operands from `first` on.
fn verify_part(op: OpView<'_>, operand: &Ranked, sizes: &[Size], first: usize) -> Verdict {
    let [counts, part_rank, one_type, in_range] = if op.is(StableHlo::DynamicSlice) {
        ["C2", "C2", "C3", "C4"]
    } else {
        ["C4", "C3", "C5", "C6"]
    };
    let starts = Ranked::all(&op.operand_types()[first..])?;
    let rank = operand.rank();
    ensure!(
        starts.len() == rank,
        "has {} start indices for an operand of rank {rank} ({counts})",
        starts.len()
    );
    ensure!(
        sizes.len() == rank,
        "has a part of rank {} in an operand of rank {rank} ({part_rank})",
        sizes.len()
    );
    same_elements(&starts, one_type)?;
    for start in starts {
        ensure!(start.holding(INTEGER)?.rank() == 0, "needs start indices of rank 0");
    }
    let fits =
        operand.shape.iter().zip(sizes).all(|(whole, part)| whole.is_none() || part <= whole);
    ensure!(fits, "has a part that is larger than {operand} ({in_range})");
    Ok(())
}

/// Where a part of these sizes starts, once it is moved to lie inside `whole`.
fn clamped_starts(
    starts: &[Datum],
    whole: &[usize],
    part: &[usize],
) -> Result<Vec<usize>, OpError> {
    let clamp = |(d, start): (usize, &Datum)| {
        let last =
            whole[d].checked_sub(part[d]).ok_or("has a part that is larger than its operand")?;
        Ok(start.tensor()?.get(0).to_int().clamp(0, last as i128) as usize)
    };
    starts.iter().enumerate().map(clamp).collect()
}

fn shifted(index: &[usize], starts: &[usize]) -> Vec<usize> {
    index.iter().zip(starts).map(|(offset, start)| offset + start).collect()
}

pub fn dynamic_slice_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    let sizes = op
        .integers("slice_sizes")
        .into_iter()
        .map(|size| checked_size(size.into(), "C4").map(Some));
    let sizes: Vec<_> = sizes.collect::<Result<_, _>>()?;
    verify_part(op, &operand, &sizes, 1)?;
    operand.reshaped(sizes)
}

pub fn dynamic_slice(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, ty) = (x[0].tensor()?, interpreter.result_type(op, 0)?);
    let starts = clamped_starts(&x[1..], &operand.ty().shape, &ty.shape)?;
    generate(ty, |index| Ok(element_at(operand, &shifted(index, &starts))))
}

pub fn update_type(op: OpView<'_>) -> Inferred {
    let types @ [operand, update] = &operands(op)?;
    same_elements(types, "C2")?;
    verify_part(op, operand, &update.shape, 2)?;
    operand.converted(operand.element)
}

pub fn update(_: &mut Interpreter<'_>, _: &Operation, x: &[Datum]) -> Evaluation {
    let (mut result, update) = (x[0].tensor()?.clone(), x[1].tensor()?);
    let starts = clamped_starts(&x[2..], &result.ty().shape, &update.ty().shape)?;
    for (index, value) in update.ty().indices().zip(update.elements()) {
        result.set(result.position(&shifted(&index, &starts)), value);
    }
    Ok(vec![result.into()])
}
