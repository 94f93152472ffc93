//! The elements of a `dense` attribute that is written out in numbers.
//!
//! A model's weights are millions of numbers, and a match of the grammar takes a hundred bytes for
//! each. So the grammar only finds where a list ends, and it is read here, straight into its tensor.

use std::slice::ChunksExactMut;

use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};

use super::literals::literal;
use super::{Node, Parser};
use crate::Diagnostic;
use crate::ir::spelling::is_name_character;

impl<'a> Parser<'a> {
    /// The tensor that `node` spells: nested lists, or one element if `ty` has no dimensions.
    pub(super) fn tensor_of(&self, node: &Node<'a>, ty: &TensorType) -> Result<Tensor, Diagnostic> {
        read(node.text(), ty).map_err(|(offset, fault)| {
            let message = match fault {
                Fault::Syntax => "invalid syntax in a list of elements".into(),
                Fault::Shape => format!("this does not have the shape of {ty}"),
                Fault::Value(ty) => format!("expected a value of type {ty}"),
            };
            self.error_at(node.offset() + offset, message)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Syntax,
    Shape,
    Value(ElementType),
}

/// The tensor, or the offset of a fault: one of syntax if there is any, and else the first.
fn read(text: &str, ty: &TensorType) -> Result<Tensor, (usize, Fault)> {
    // A type that promises more elements than the text can hold gets no memory.
    let can_fit = ty.element_count() <= text.len();
    let mut tensor =
        Tensor::zeros(if can_fit { ty.clone() } else { TensorType::new(ty.element, [0]) });
    let places = tensor.bytes_mut().chunks_exact_mut(ty.element.bytes());
    let mut reader = Reader { text, offset: 0, ty, places, not_a_number: 0, fault: None };
    if reader.item(0).is_none() || reader.offset < text.len() {
        return Err((reader.not_a_number, Fault::Syntax));
    }
    reader.fault.map_or(Ok(tensor), Err)
}

/// Follows the grammar's `elements`. Its methods give `None` at a fault of syntax.
struct Reader<'t> {
    text: &'t str,
    /// The offset of the next token.
    offset: usize,
    ty: &'t TensorType,
    places: ChunksExactMut<'t, u8>,
    /// The last place where a number could have been but was not, which the grammar blames too.
    not_a_number: usize,
    fault: Option<(usize, Fault)>,
}

impl Reader<'_> {
    fn item(&mut self, depth: usize) -> Option<()> {
        let start = self.offset;
        let length = if self.rest().starts_with(b"[") {
            Some(self.row(depth)?)
        } else {
            let bytes = self.element()?.to_le_bytes();
            if let Some(place) = self.places.next() {
                place.copy_from_slice(&bytes[..place.len()]);
            }
            None
        };
        if length != self.ty.shape.get(depth).copied() {
            self.report(start, Fault::Shape);
        }
        Some(())
    }

    /// Reads a list, and gives its length.
    fn row(&mut self, depth: usize) -> Option<usize> {
        self.not_a_number = self.offset;
        self.eat(b'[')?;
        if self.rest().starts_with(b"]") {
            self.not_a_number = self.offset;
            return self.eat(b']').map(|()| 0);
        }
        let mut length = 0;
        loop {
            self.item(depth + 1)?;
            length += 1;
            if self.eat(b',').is_none() {
                return self.eat(b']').map(|()| length);
            }
        }
    }

    /// Reads one element, and gives its bits.
    fn element(&mut self) -> Option<u128> {
        let (start, ty) = (self.offset, self.ty.element);
        if let Some(bits) = self.number(ty) {
            return Some(bits);
        }
        if let Some(length) = boolean_length(self.rest()) {
            return Some(self.value(length, ty));
        }
        self.eat(b'(')?;
        if !ty.is_complex() {
            self.report(start, Fault::Value(ty));
        }
        let real = self.number(ty.real())?;
        self.eat(b',')?;
        let imaginary = self.number(ty.real())?;
        self.eat(b')').map(|()| real | imaginary << ty.real().bits())
    }

    fn number(&mut self, ty: ElementType) -> Option<u128> {
        let length = number_length(self.rest());
        if length.is_none() {
            self.not_a_number = self.offset;
        }
        Some(self.value(length?, ty))
    }

    /// The bits of the literal in the next `length` bytes.
    fn value(&mut self, length: usize, ty: ElementType) -> u128 {
        let value = literal(&self.text[self.offset..][..length], ty);
        if value.is_none() {
            self.report(self.offset, Fault::Value(ty));
        }
        self.advance(length);
        value.map_or(0, Scalar::bits)
    }

    /// A list's length is known only at its end, but its fault comes before those of its items.
    fn report(&mut self, offset: usize, fault: Fault) {
        if self.fault.is_none_or(|(earliest, _)| offset <= earliest) {
            self.fault = Some((offset, fault));
        }
    }

    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.offset..]
    }

    fn eat(&mut self, token: u8) -> Option<()> {
        (self.rest().first() == Some(&token)).then(|| self.advance(1))
    }

    /// Moves past `length` bytes, and then past any spaces and comments.
    fn advance(&mut self, length: usize) {
        self.offset += length;
        loop {
            self.offset += match self.rest() {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                comment @ [b'/', b'/', ..] => run(comment, |&byte| byte != b'\n'),
                _ => return,
            };
        }
    }
}

/// How many bytes at the start `belong`.
fn run(bytes: &[u8], belong: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().position(|byte| !belong(byte)).unwrap_or(bytes.len())
}

fn number_length(bytes: &[u8]) -> Option<usize> {
    let digits_from = |start: usize| start + run(&bytes[start..], u8::is_ascii_digit);
    let start = usize::from(bytes.starts_with(b"-"));
    let mut end = match &bytes[start..] {
        [b'0', b'x', digits @ ..] if digits.first().is_some_and(u8::is_ascii_hexdigit) => {
            return Some(start + 2 + run(digits, u8::is_ascii_hexdigit));
        }
        [b'0'..=b'9', ..] => digits_from(start),
        _ => return None,
    };
    if bytes.get(end) == Some(&b'.') {
        end = digits_from(end + 1);
    }
    Some(match bytes[end..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_from(end + 2),
        [b'e' | b'E', b'0'..=b'9', ..] => digits_from(end + 1),
        _ => end,
    })
}

fn boolean_length(bytes: &[u8]) -> Option<usize> {
    let length = run(bytes, |&byte| is_name_character(byte.into()));
    matches!(&bytes[..length], b"true" | b"false").then_some(length)
}

#[cfg(test)]
mod tests {
    use super::super::grammar::Rule;
    use super::*;

    #[test]
    fn the_syntax_and_the_place_of_its_faults_are_those_of_the_grammar() {
        let sample = "[[-1.5e+3, 0x7F], // é\n [true, (2., 3E4)], [ ], [false]]";
        let ty = TensorType::new(ElementType::F32, [2]);
        let edits = ["", " ", ",", "[", "]", "(", ")", "-", ".", "e", "x", "0", "/", "\n", "\x0C"];
        for (index, character) in sample.char_indices().skip(1) {
            let (before, after) = (&sample[..index], &sample[index + character.len_utf8()..]);
            for edit in edits {
                let text = format!("{before}{edit}{after}");
                let fault = read(&text, &ty).err().filter(|(_, fault)| *fault == Fault::Syntax);
                match Parser::match_in(Rule::row, &text, 0) {
                    Ok(row) => assert_eq!(
                        fault.is_none(),
                        row.text() == text.trim_end_matches([' ', '\n']),
                        "{text}"
                    ),
                    Err(offset) => assert_eq!(fault, Some((offset, Fault::Syntax)), "{text}"),
                }
            }
        }
    }

    #[test]
    fn the_first_fault_of_shape_or_value_is_given() {
        let (i8, f32) = (Fault::Value(ElementType::I8), Fault::Value(ElementType::F32));
        let cases: [(_, _, &[usize], _); 7] = [
            ("[1.5, 2, 3]", ElementType::I8, &[2], (0, Fault::Shape)),
            ("[[1, 300], [3]]", ElementType::I8, &[2, 2], (5, i8)),
            ("[[1], 2.5]", ElementType::I8, &[2, 1], (6, Fault::Shape)),
            ("[1, [2]]", ElementType::I8, &[2], (4, Fault::Shape)),
            ("[(1, 2.5)]", ElementType::I8, &[1], (1, i8)),
            ("[(1, -0x1)]", ElementType::C64, &[1], (5, f32)),
            ("[1]", ElementType::I8, &[1 << 50], (0, Fault::Shape)),
        ];
        for (text, element, shape, fault) in cases {
            assert_eq!(read(text, &TensorType::new(element, shape)).unwrap_err(), fault, "{text}");
        }
    }
}
