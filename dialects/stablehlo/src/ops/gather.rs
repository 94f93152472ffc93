//! Reading at indices that are data.

use runnel_core::{Datum, Evaluation, Interpreter, OpError, OpView, Operation, ensure};
use runnel_tensor::{Scalar, Tensor};

use super::{element_at, generate, pick, place};
use crate::attributes::dimensions::others;
use crate::types::{
    INTEGER, Inferred, Ranked, Size, agree, checked_size, dimension, distinct_dimensions, operands,
    per_dimension, shapes_agree,
};
use crate::{GatherDimensions, StableHlo};

/// What gather or scatter calls each list of [`GatherDimensions`], and its constraints' labels.
pub struct Vocabulary {
    pub offset: [&'static str; 2],
    pub collapsed: [&'static str; 2],
    pub batching: [&'static str; 2],
    pub index_batching: [&'static str; 2],
    pub index_map: [&'static str; 2],
}

const GATHER: Vocabulary = Vocabulary {
    offset: ["offset_dims", "C4, C5"],
    collapsed: ["collapsed_slice_dims", "C6 to C8"],
    batching: ["operand_batching_dims", "C6, C10, C11"],
    index_batching: ["start_indices_batching_dims", "C13 to C17"],
    index_map: ["start_index_map", "C3, C18, C19"],
};

/// Checks the dimension numbers, and gives the shape of `indices` without the index vectors.
pub fn batch_shape(
    numbers: &GatherDimensions,
    names: &Vocabulary,
    operand: &Ranked,
    indices: &Ranked,
) -> Result<Vec<Size>, OpError> {
    let GatherDimensions { offset_dims: offsets, operand_batching_dims: batching, .. } = numbers;
    let (collapsed, index_map) = (&numbers.collapsed_slice_dims, &numbers.start_index_map);
    let (rank, vector) = (operand.rank(), numbers.index_vector_dim);
    indices.clone().holding(INTEGER)?;
    ensure!(vector <= indices.rank(), "has an index_vector_dim outside [0, {}]", indices.rank());
    ensure!(
        rank == offsets.len() + collapsed.len() + batching.len(),
        "needs {}, {} and {} to have {rank} items in all, the rank of {operand}",
        names.offset[0],
        names.collapsed[0],
        names.batching[0]
    );
    let shape = indices.sizes(&others(indices.rank(), &[&[vector]]));
    for (list, bound, [name, label]) in [
        (offsets, shape.len() + offsets.len(), names.offset),
        (collapsed, rank, names.collapsed),
        (batching, rank, names.batching),
    ] {
        distinct_dimensions(list, bound, name, label)?;
        ensure!(list.is_sorted(), "needs {name} in ascending order ({label})");
    }
    for (list, [name, label]) in [(collapsed, names.collapsed), (index_map, names.index_map)] {
        let both = format!("{name} and {}", names.batching[0]);
        distinct_dimensions(&[list.as_slice(), batching].concat(), rank, &both, label)?;
    }
    let [name, label] = names.index_map;
    let length = indices.shape.get(vector).copied().unwrap_or(Some(1));
    ensure!(
        agree(length, Some(index_map.len())),
        "needs {name} to be as long as an index vector ({label})"
    );
    let ([name, label], partners) = (names.index_batching, &numbers.start_indices_batching_dims);
    distinct_dimensions(partners, indices.rank(), name, label)?;
    ensure!(!partners.contains(&vector), "has index_vector_dim in {name} ({label})");
    let paired = shapes_agree(&operand.sizes(batching), &indices.sizes(partners));
    ensure!(paired, "needs {} and {name} to have the same sizes ({label})", names.batching[0]);
    Ok(shape)
}

pub fn gather_type(op: OpView<'_>) -> Inferred {
    let ([operand, indices], numbers) = (operands(op)?, GatherDimensions::read(op.op)?);
    let batch = batch_shape(&numbers, &GATHER, &operand, &indices)?;
    let mut sizes = vec![None; operand.rank()];
    if op.is(StableHlo::Gather) {
        for (d, size) in
            per_dimension(op, "slice_sizes", operand.rank(), "C20")?.into_iter().enumerate()
        {
            sizes[d] = Some(checked_size(size.into(), "C21")?);
            let fits = operand.shape[d].is_none() || sizes[d] <= operand.shape[d];
            ensure!(fits, "has a slice that is larger than dimension {d} of {operand} (C21)");
        }
    }
    let mut dropped = numbers.collapsed_slice_dims.iter().chain(&numbers.operand_batching_dims);
    let are_thin = dropped.all(|&d| sizes[d] <= Some(1));
    ensure!(are_thin, "needs slices of size 0 or 1 in collapsed and batching dimensions (C9, C12)");
    let rank = batch.len() + numbers.offset_dims.len();
    let mut shape = vec![None; rank];
    place(&mut shape, &others(rank, &[&numbers.offset_dims]), &batch);
    place(
        &mut shape,
        &numbers.offset_dims,
        &pick(&sizes, &numbers.operand_offset_dims(operand.rank())),
    );
    operand.reshaped(shape)
}

/// The position in `operand` that goes with `index` of a gather's result, if it is in bounds.
/// `adjust` is given each dimension of the operand and the start that the indices hold for it.
pub fn operand_position(
    numbers: &GatherDimensions,
    (operand, indices): (&Tensor, &Tensor),
    index: &[usize],
    adjust: impl Fn(usize, i128) -> i128,
) -> Option<usize> {
    let (shape, vector) = (&operand.ty().shape, numbers.index_vector_dim);
    let mut at = pick(index, &others(index.len(), &[&numbers.offset_dims]));
    // A last index of 0 is harmless where the vectors are implicit.
    at.insert(vector, 0);
    let mut source = vec![0i128; shape.len()];
    for (component, &d) in numbers.start_index_map.iter().enumerate() {
        at[vector] = component;
        source[d] = adjust(d, element_at(indices, &at).to_int());
    }
    for (&d, &partner) in
        numbers.operand_batching_dims.iter().zip(&numbers.start_indices_batching_dims)
    {
        source[d] = at[partner] as i128;
    }
    for (d, &offset) in
        numbers.operand_offset_dims(shape.len()).into_iter().zip(&numbers.offset_dims)
    {
        source[d] += index[offset] as i128;
    }
    source.iter().zip(shape).try_fold(0, |position, (&i, &size)| {
        (0..size as i128).contains(&i).then(|| position * size + i as usize)
    })
}

pub fn gather(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, indices) = (x[0].tensor()?, x[1].tensor()?);
    let (numbers, sizes) = (GatherDimensions::of(op), op.sizes("slice_sizes"));
    let clamp =
        |d: usize, start: i128| start.min(operand.ty().shape[d] as i128 - sizes[d] as i128).max(0);
    generate(interpreter.result_type(op, 0)?, |index| {
        let position = operand_position(&numbers, (operand, indices), index, clamp);
        Ok(position.map_or(Scalar::zero(operand.ty().element), |position| operand.get(position)))
    })
}

pub fn index_select_type(op: OpView<'_>) -> Inferred {
    let [operand, index] = operands(op)?;
    let along = dimension(op, "dim", operand.rank(), "torch_index_select")?;
    let shared = dimension(op, "batch_dims", along.min(index.rank()) + 1, "torch_index_select")?;
    let paired = shapes_agree(&operand.shape[..shared], &index.shape[..shared]);
    ensure!(paired, "needs the first {shared} sizes of {operand} and {index} to be the same");
    let index = index.holding(INTEGER)?;
    operand.reshaped(
        [&operand.shape[..along], &index.shape[shared..], &operand.shape[along + 1..]].concat(),
    )
}

pub fn index_select(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, indices) = (x[0].tensor()?, x[1].tensor()?);
    let [along, shared] = ["dim", "batch_dims"].map(|name| op.integer(name).unwrap_or(0) as usize);
    let after = along + indices.ty().rank() - shared;
    generate(interpreter.result_type(op, 0)?, |index| {
        let last = operand.ty().shape[along].checked_sub(1).ok_or("selects from no elements")?;
        let chosen = element_at(indices, &[&index[..shared], &index[along..after]].concat());
        let chosen = chosen.to_int().clamp(0, last as i128) as usize;
        Ok(element_at(operand, &[&index[..along], &[chosen], &index[after..]].concat()))
    })
}
