//! The constraints of the ops that join several processes. The runtime runs them.

use runnel_core::{
    Attribute, Datum, Evaluation, Interpreter, OpError, OpView, Operation, Type, ensure,
};
use runnel_tensor::{ElementType, Scalar, Tensor};

use super::reduction::accumulator_types;
use crate::types::{
    Inferred, Ranked, Size, Verdict, checked_size, dimension, operands, result, scalar,
    shapes_agree,
};
use crate::{ProcessGroups, StableHlo};

/// The ids in a table, and the length of its rows.
fn table(op: OpView<'_>, name: &str) -> Result<(Vec<i64>, usize), OpError> {
    let dense = op.attribute(name).and_then(Attribute::as_dense).filter(|it| it.ty().rank() == 2);
    let table = dense.zip(op.attribute(name).and_then(Attribute::to_integers));
    let (dense, ids) = table.ok_or_else(|| format!("needs {name} to be a matrix of integers"))?;
    Ok((ids, dense.ty().shape[1]))
}

/// Checks the groups, and gives their size if it is known.
fn group_size(op: OpView<'_>) -> Result<Size, OpError> {
    let groups = ProcessGroups::of(op.op);
    let least_channel = i64::from(!op.is(StableHlo::AllGather));
    let has_channel = !groups.use_global_device_ids || groups.channel_id >= least_channel;
    ensure!(has_channel, "needs a positive channel_id with use_global_device_ids");
    if matches!(op.attribute("replica_groups"), Some(Attribute::Dialect(_))) {
        return Ok(None);
    }
    let (mut ids, width) = table(op, "replica_groups")?;
    ensure!(
        !groups.use_global_device_ids || !ids.is_empty(),
        "needs replica_groups with use_global_device_ids"
    );
    if matches!(
        op.kind(),
        Some(StableHlo::AllReduce | StableHlo::CollectiveReduce | StableHlo::CrossReplicaSum)
    ) {
        ids.retain(|&id| id != -1);
    }
    let count = ids.len();
    ids.sort_unstable();
    let are_distinct =
        ids.first().is_none_or(|&id| id >= 0) && ids.windows(2).all(|pair| pair[0] < pair[1]);
    ensure!(are_distinct, "needs the ids in replica_groups to be distinct and not negative");
    let may_skip = op.is(StableHlo::CollectiveBroadcast);
    ensure!(
        may_skip || ids.into_iter().eq(0..count as i64),
        "needs every id below {count} in replica_groups"
    );
    Ok((width > 0).then_some(width))
}

/// The types of the operands, without the roots of an op that has them.
fn data_types(op: OpView<'_>) -> Result<Vec<Ranked>, OpError> {
    let mut types = Ranked::all(&op.operand_types())?;
    if op.flag("has_dynamic_root")
        && let Some(roots) = types.pop()
    {
        let fits =
            roots.element == ElementType::I32 && shapes_agree(&roots.shape, &[Some(types.len())]);
        ensure!(fits, "needs its last operand to hold an i32 root for each of the others");
    }
    ensure!(!types.is_empty(), "needs at least one operand with data");
    Ok(types)
}

/// Checks that `whole` is some number of `part`s, joined along the dimension `name`.
fn verify_parts(op: OpView<'_>, part: &Ranked, whole: &Ranked, name: &str) -> Verdict {
    let [in_range, joined] = if op.is(StableHlo::AllGather) { ["C1", "C6"] } else { ["C2", "C8"] };
    let along = dimension(op, name, part.rank(), in_range)?;
    let mut shape = part.shape.clone();
    let size = shape[along].take();
    let divides = shapes_agree(&shape, &whole.shape)
        && size != Some(0)
        && whole.shape[along] != Some(0)
        && size.zip(whole.shape[along]).is_none_or(|(part, whole)| whole % part == 0);
    ensure!(
        divides,
        "needs {whole} to be made of several {part} along dimension {along} ({joined})"
    );
    Ok(())
}

pub fn verify_all_gather(op: OpView<'_>) -> Verdict {
    group_size(op)?;
    let (operands, results) = (data_types(op)?, Ranked::all(&op.result_types())?);
    let are_paired = operands.iter().map(|it| it.element).eq(results.iter().map(|it| it.element));
    ensure!(are_paired, "needs a result with the element type of each operand (C6)");
    operands
        .iter()
        .zip(&results)
        .try_for_each(|(part, whole)| verify_parts(op, part, whole, "all_gather_dim"))
}

fn reduced_element(op: OpView<'_>, operand: &Ranked) -> Result<ElementType, OpError> {
    let scalars = [Ranked { element: operand.element, shape: Vec::new() }];
    let label = match op.kind() {
        Some(StableHlo::AllReduce) => "C5",
        Some(StableHlo::ReduceScatter) => "C7",
        _ => "computation",
    };
    Ok(accumulator_types(op, 0, &scalars, &scalars, &[], label)?[0])
}

pub fn all_reduce_type(op: OpView<'_>) -> Inferred {
    group_size(op)?;
    let reduced = |operand: Ranked| Ok(Type::ranked(reduced_element(op, &operand)?, operand.shape));
    data_types(op)?.into_iter().map(reduced).collect()
}

pub fn verify_reduce_scatter(op: OpView<'_>) -> Verdict {
    group_size(op)?;
    let ([operand], result) = (operands(op)?, result(op)?);
    let element = reduced_element(op, &operand)?;
    ensure!(
        result.element == element,
        "needs a result of {element}, as its computation gives (C9)"
    );
    verify_parts(op, &result, &operand, "scatter_dimension")
}

pub fn all_to_all_type(op: OpView<'_>) -> Inferred {
    let count = op.integer("split_count").unwrap_or_default();
    ensure!(count > 0, "needs a positive split_count (C4)");
    let count = count as usize;
    ensure!(
        group_size(op)?.is_none_or(|size| size == count),
        "needs groups of split_count processes (C8)"
    );
    let exchanged = |Ranked { element, mut shape }| {
        let split = dimension(op, "split_dimension", shape.len(), "C1")?;
        let joined = dimension(op, "concat_dimension", shape.len(), "C3")?;
        ensure!(
            shape[split].is_none_or(|size| size % count == 0),
            "cannot split dimension {split} in {count} (C2)"
        );
        shape[split] = shape[split].map(|size| size / count);
        shape[joined] = shape[joined]
            .map(|size| checked_size(size as i128 * count as i128, "C9"))
            .transpose()?;
        Ok(Type::ranked(element, shape))
    };
    data_types(op)?.into_iter().map(exchanged).collect()
}

pub fn broadcast_type(op: OpView<'_>) -> Inferred {
    group_size(op)?;
    Ok(op.operand_types()[..data_types(op)?.len()].to_vec())
}

pub fn permute_type(op: OpView<'_>) -> Inferred {
    let (ids, width) = table(op, "source_target_pairs")?;
    ensure!(width == 2, "needs source_target_pairs to have rows of two (C1)");
    ensure!(ids.iter().all(|&id| id >= 0), "has a negative id in source_target_pairs (C4)");
    for (column, what) in ["source (C2)", "target (C3)"].into_iter().enumerate() {
        let mut seen = std::collections::BTreeSet::new();
        ensure!(ids.iter().skip(column).step_by(2).all(|id| seen.insert(id)), "repeats a {what}");
    }
    data_types(op).map(|_| op.operand_types())
}

pub fn id_type(_: OpView<'_>) -> Inferred {
    Ok(vec![scalar(ElementType::U32)])
}

pub fn only_process(_: &mut Interpreter<'_>, _: &Operation, _: &[Datum]) -> Evaluation {
    Ok(vec![Tensor::scalar(Scalar::zero(ElementType::U32)).into()])
}

pub fn verify_run_parallel(op: OpView<'_>) -> Verdict {
    let rows = op.attribute("programs").and_then(Attribute::as_array).unwrap_or_default();
    let rows: Vec<_> = rows.iter().filter_map(Attribute::as_array).collect();
    let is_grid =
        !rows.is_empty() && rows.iter().all(|row| !row.is_empty() && row.len() == rows[0].len());
    ensure!(is_grid, "needs programs to be a grid of replicas and partitions");
    let (mut inputs, mut results) = (Vec::new(), Vec::new());
    for name in rows.into_iter().flatten().filter_map(Attribute::as_str) {
        let signature = op.function(name)?.signature();
        inputs.extend_from_slice(&signature.inputs);
        results.extend_from_slice(&signature.results);
    }
    let fits = Type::all_compatible(&inputs, &op.operand_types())
        && Type::all_compatible(&results, &op.result_types());
    ensure!(fits, "needs the arguments and results of all its programs, in order");
    Ok(())
}
