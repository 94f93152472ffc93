//! Tokens, asynchronous ops, and transfers to and from the host.

use std::sync::Arc;

use runnel_core::{
    Attribute, Datum, DialectType, Evaluation, Interpreter, OpView, Operation, Type, ensure,
};

use crate::StableHlo;
use crate::types::{Inferred, Ranked, Verdict};

pub const FUTURE: &str = "stablehlo.future";

/// The values of a channel's `type`.
const DEVICE_TO_DEVICE: i64 = 1;
const DEVICE_TO_HOST: i64 = 2;
const HOST_TO_DEVICE: i64 = 3;

pub fn token_type(op: OpView<'_>) -> Inferred {
    ensure!(op.operand_types().iter().all(|ty| *ty == Type::Token), "needs tokens");
    Ok(vec![Type::Token])
}

pub fn token(_: &mut Interpreter<'_>, _: &Operation, _: &[Datum]) -> Evaluation {
    Ok(vec![Datum::Token])
}

/// Checks that `types` are tensors and then a token, and that any channel leads the right way.
fn verify_transfer(op: OpView<'_>, types: &[Type], what: &str, host_channel: i64) -> Verdict {
    let [tensors @ .., Type::Token] = types else {
        return Err(format!("needs a token as the last of its {what}").into());
    };
    Ranked::all(tensors)?;
    let expected = if op.flag("is_host_transfer") { host_channel } else { DEVICE_TO_DEVICE };
    let channel = op.attribute("channel_handle").and_then(|it| it.field("type")?.as_integer());
    ensure!(channel.is_none_or(|it| it == expected), "needs a channel of type {expected} (C1)");
    Ok(())
}

pub fn output_type(op: OpView<'_>) -> Inferred {
    verify_transfer(op, &op.operand_types(), "operands", DEVICE_TO_HOST)?;
    Ok(vec![Type::Token])
}

pub fn verify_input(op: OpView<'_>) -> Verdict {
    token_type(op)?;
    verify_transfer(op, &op.result_types(), "results", HOST_TO_DEVICE)?;
    if let Some(layouts) = op.attribute("layout").filter(|_| op.is(StableHlo::Infeed)) {
        let is_list =
            |layout: &Attribute| layout.as_array().is_some() && layout.to_integers().is_some();
        let fits = |all: &[Attribute]| all.len() + 1 == op.results.len() && all.iter().all(is_list);
        ensure!(
            layouts.as_array().is_some_and(fits),
            "needs a list of integers as the layout of each tensor"
        );
    }
    Ok(())
}

pub fn start_type(op: OpView<'_>) -> Inferred {
    let body = &op.regions[0];
    ensure!(body.without_terminator().len() == 1, "needs a region with one op");
    let takes_operands = body.arguments.is_empty() || op.argument_types(0) == op.operand_types();
    ensure!(takes_operands, "needs a region that takes its operands");
    let future = DialectType { name: FUTURE.to_owned(), parameters: op.returned_types(0) };
    Ok(vec![Type::Dialect(Arc::new(future))])
}

/// The work is done at once, and the future is a tuple of its results.
pub fn start(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let body = &op.regions[0];
    Ok(vec![Datum::Tuple(interpreter.run_region(body, x[..body.arguments.len()].to_vec())?)])
}

pub fn done_type(op: OpView<'_>) -> Inferred {
    match op.operand_type(0) {
        Type::Dialect(future) if future.name == FUTURE => Ok(future.parameters.clone()),
        other => Err(format!("needs a future, not {other}").into()),
    }
}

pub fn done(_: &mut Interpreter<'_>, _: &Operation, x: &[Datum]) -> Evaluation {
    if let Datum::Tuple(results) = &x[0] {
        Ok(results.clone())
    } else {
        Err("needs a future".into())
    }
}
