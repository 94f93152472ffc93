//! The subscripts of `einsum`.

use runnel_core::Operation;

/// The subscripts of `einsum` or `unary_einsum`, with the letters numbered: first those of the
/// result in its order, then those that are summed over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Einsum {
    /// The letter of each dimension of each operand.
    pub operands: Vec<Vec<usize>>,
    /// How many letters the result has.
    pub result_rank: usize,
    /// How many letters there are.
    pub letter_count: usize,
}

impl Einsum {
    /// The subscripts of an `einsum` or `unary_einsum`.
    pub fn of(op: &Operation) -> Self {
        Self::read(op).unwrap_or_default()
    }

    pub(crate) fn read(op: &Operation) -> Option<Self> {
        let config: String = op.string("einsum_config")?.split_whitespace().collect();
        let (operands, result) = config.split_once("->")?;
        let mut letters: Vec<char> = result.chars().collect();
        let result_rank = letters.len();
        let mut number = |letter: char| {
            if !letters.contains(&letter) {
                letters.push(letter);
            }
            letters.iter().position(|&it| it == letter && letter.is_ascii_alphabetic())
        };
        let operands =
            operands.split(',').map(|operand| operand.chars().map(&mut number).collect());
        let operands: Vec<Vec<usize>> = operands.collect::<Option<_>>()?;
        let is_used = |letter| operands.iter().any(|operand| operand.contains(&letter));
        (0..result_rank).all(is_used).then_some(Self {
            operands,
            result_rank,
            letter_count: letters.len(),
        })
    }
}
