//! Sums of products that are given by subscripts.

use runnel_core::{Datum, Evaluation, Interpreter, OpView, Operation, ensure};
use runnel_tensor::{Indices, Scalar};

use super::{element_at, generate, pick, place, tensors};
use crate::Einsum;
use crate::scalar::add_product;
use crate::types::{Inferred, Ranked, agree, result};

pub fn einsum_type(op: OpView<'_>) -> Inferred {
    let einsum = Einsum::read(op.op).ok_or("needs subscripts such as \"ab,bc->ac\"")?;
    let operands = Ranked::all(&op.operand_types())?;
    let ranks_agree = einsum.operands.iter().map(Vec::len).eq(operands.iter().map(Ranked::rank));
    ensure!(ranks_agree, "needs one letter for each dimension of each operand");
    let mut sizes = vec![None; einsum.letter_count];
    for (&letter, &size) in
        einsum.operands.iter().flatten().zip(operands.iter().flat_map(|it| &it.shape))
    {
        ensure!(agree(sizes[letter], size), "gives one letter to dimensions of different sizes");
        sizes[letter] = sizes[letter].or(size);
    }
    result(op)?.reshaped(sizes[..einsum.result_rank].to_vec())
}

pub fn einsum(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (einsum, operands, ty) = (Einsum::of(op), tensors(x)?, interpreter.result_type(op, 0)?);
    let mut sizes = vec![0; einsum.letter_count];
    for (letters, operand) in einsum.operands.iter().zip(&operands) {
        place(&mut sizes, letters, &operand.ty().shape);
    }
    let (zero, one) = (Scalar::zero(ty.element), Scalar::one(ty.element));
    generate(ty, |index| {
        Ok(Indices::new(&sizes[einsum.result_rank..]).fold(zero, |sum, inner| {
            let index = [index, &inner].concat();
            let factor = |i: usize| {
                operands.get(i).map_or(one, |it| element_at(it, &pick(&index, &einsum.operands[i])))
            };
            add_product(sum, factor(0), factor(1))
        }))
    })
}
