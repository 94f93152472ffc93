//! Strings, numbers and dense data.

use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};

use super::grammar::Rule;
use super::{Node, Parser};
use crate::{DenseElements, Diagnostic, Type};

impl<'a> Parser<'a> {
    /// The bytes that a string literal stands for.
    pub(super) fn bytes_of(&self, node: &Node<'a>) -> Result<Vec<u8>, Diagnostic> {
        let mut rest = unquoted(node).as_bytes();
        let mut bytes = Vec::with_capacity(rest.len());
        while !rest.is_empty() {
            let (byte, length) = match *rest {
                [b'\\', b'n', ..] => (Some(b'\n'), 2),
                [b'\\', b't', ..] => (Some(b'\t'), 2),
                [b'\\', byte @ (b'"' | b'\\'), ..] => (Some(byte), 2),
                [b'\\', high, low, ..] => (hexadecimal_byte(high, low), 3),
                [b'\\', ..] => (None, 1),
                _ => (Some(rest[0]), 1),
            };
            let offset = node.offset() + node.text().len() - 1 - rest.len();
            bytes.push(byte.ok_or_else(|| self.error_at(offset, "unknown escape in a string"))?);
            rest = &rest[length..];
        }
        Ok(bytes)
    }

    /// The text of an identifier or a string.
    pub(super) fn name_of(&self, node: &Node<'a>) -> Result<String, Diagnostic> {
        if node.rule() != Rule::string {
            return Ok(node.text().to_owned());
        }
        Ok(String::from_utf8_lossy(&self.bytes_of(node)?).into_owned())
    }

    pub(super) fn count_of(&self, node: &Node<'a>) -> Result<usize, Diagnostic> {
        let count = node.text().trim_end_matches('x').parse::<i64>();
        count
            .map(|count| count as usize)
            .map_err(|_| self.error_at(node.offset(), "too large a number"))
    }

    pub(super) fn scalar_of(&self, node: &Node<'a>, ty: ElementType) -> Result<Scalar, Diagnostic> {
        let value = literal(node.text(), ty);
        value.ok_or_else(|| self.error_at(node.offset(), format!("expected a value of type {ty}")))
    }

    /// The data of a `dense` or `dense_resource` attribute.
    pub(super) fn dense_of(&self, node: &Node<'a>) -> Result<DenseElements, Diagnostic> {
        let mut children: Vec<_> = node.children().collect();
        let type_node = children.pop().unwrap_or_else(|| node.clone());
        let Type::Tensor(ty) = self.type_of(&type_node)? else {
            return Err(self.error_at(type_node.offset(), "expected a tensor with a static shape"));
        };
        let Some(data) = children.pop() else {
            return match ty.element_count() {
                0 => Ok(Tensor::zeros(ty).into()),
                _ => Err(self.error_at(node.offset(), format!("expected the elements of a {ty}"))),
            };
        };
        match data.rule() {
            _ if node.rule() == Rule::dense_resource => {
                let name = self.name_of(&data)?;
                let missing = || {
                    self.error_at(data.offset(), format!("no resource holds '{name}': the end of the file is missing, or its data was elided"))
                };
                // A resource starts with its alignment, as four bytes.
                self.binary_data(self.resources.get(&name).ok_or_else(missing)?, 4, ty)
            }
            Rule::string => self.binary_data(&data, 0, ty),
            Rule::list => Ok(self.tensor_of(&data, &ty)?.into()),
            _ => {
                let element = self.tensor_of(&data, &TensorType::new(ty.element, []))?;
                Ok(DenseElements::splat(ty, element.get(0)))
            }
        }
    }

    fn binary_data(
        &self,
        node: &Node<'a>,
        header: usize,
        ty: TensorType,
    ) -> Result<DenseElements, Diagnostic> {
        let error = |message: String| self.error_at(node.offset(), message);
        let bytes = hexadecimal(unquoted(node)).filter(|bytes| bytes.len() >= header);
        let bytes = bytes.ok_or_else(|| error("expected hexadecimal data, starting 0x".into()))?;
        DenseElements::from_bytes(ty, &bytes[header..]).map_err(|size| error(size.to_string()))
    }

    /// Finds the resources, which come after the attributes that refer to them.
    pub(super) fn read_resources(&mut self) {
        let Some(start) = self.text.trim_end().strip_suffix("#-}").and_then(|it| it.rfind("{-#"))
        else {
            return;
        };
        // A syntax error here is reported when the cursor arrives.
        let section = Self::match_in(Rule::resources, &self.text[start..], start);
        let mut pending: Vec<_> = section.iter().flat_map(Node::children).collect();
        while let Some(resource) = pending.pop() {
            for value in resource.children().skip(1) {
                match (value.rule(), self.name_of(&resource.child(0))) {
                    (Rule::resource, _) => pending.push(value),
                    (Rule::string, Ok(name)) => drop(self.resources.insert(name, value)),
                    _ => {}
                }
            }
        }
    }
}

fn unquoted<'a>(string: &Node<'a>) -> &'a str {
    &string.text()[1..string.text().len() - 1]
}

fn hexadecimal_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

fn hexadecimal(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.strip_prefix("0x")?.as_bytes().as_chunks() else { return None };
    pairs.iter().map(|&[high, low]| hexadecimal_byte(high, low)).collect()
}

/// The value of a `scalar` of the grammar, if it is one of type `ty`.
pub(super) fn literal(text: &str, ty: ElementType) -> Option<Scalar> {
    if matches!(text, "true" | "false") {
        return (ty == ElementType::Bool).then(|| Scalar::from_bool(text == "true"));
    }
    let magnitude = text.trim_start_matches('-');
    let digits = magnitude.strip_prefix("0x");
    if ty.is_float() && digits.is_none() {
        return Some(Scalar::from_f64(ty, text.parse().ok()?));
    }
    let value = digits.map_or_else(|| magnitude.parse(), |it| i128::from_str_radix(it, 16)).ok()?;
    let value = if text.starts_with('-') { -value } else { value };
    // A float is given by its bits. MLIR's integers have no sign, so they take either range.
    let least = if ty.is_signed() { ty.integer_range()?.0 } else { 0 };
    let fits = !ty.is_complex() && (least..1 << ty.bits()).contains(&value);
    fits.then(|| Scalar::from_bits(ty, value as u128))
}
