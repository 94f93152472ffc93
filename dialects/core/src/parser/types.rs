//! Builds types from the grammar's matches.

use std::sync::Arc;

use runnel_tensor::{ElementType, TensorType};

use super::grammar::Rule;
use super::{Node, Parser};
use crate::limits::MAX_RANK;
use crate::{Attribute, Diagnostic, DialectType, DynamicTensorType, FunctionType, Type};

impl<'a> Parser<'a> {
    /// Reads a type.
    pub fn ty(&mut self) -> Result<Type, Diagnostic> {
        let node = self.rule(Rule::ty, "a type")?;
        self.type_of(&node)
    }

    /// Reads one or more types between commas.
    pub fn types(&mut self) -> Result<Vec<Type>, Diagnostic> {
        let mut types = vec![self.ty()?];
        while self.eat(",") {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    /// Reads `(inputs) -> results`.
    pub fn function_type(&mut self) -> Result<FunctionType, Diagnostic> {
        let node = self.rule(Rule::function_type, "a function type")?;
        self.function_type_of(&node)
    }

    fn function_type_of(&self, node: &Node<'a>) -> Result<FunctionType, Diagnostic> {
        let inputs = self.types_of(&node.child(0))?;
        Ok(FunctionType { inputs, results: self.types_of(&node.child(1))? })
    }

    fn types_of(&self, node: &Node<'a>) -> Result<Vec<Type>, Diagnostic> {
        match node.rule() {
            Rule::types => node.children().map(|child| self.type_of(&child)).collect(),
            _ => Ok(vec![self.type_of(node)?]),
        }
    }

    pub(super) fn type_of(&self, node: &Node<'a>) -> Result<Type, Diagnostic> {
        match node.rule() {
            Rule::ty => self.type_of(&node.child(0)),
            Rule::function_type => Ok(Type::Function(Arc::new(self.function_type_of(node)?))),
            Rule::tuple_type => Ok(Type::Tuple(self.types_of(&node.child(0))?)),
            Rule::shaped_type => self.shaped_type(node),
            Rule::dialect_type => self.dialect_type(node),
            _ => named_type(node.text())
                .ok_or_else(|| self.error_at(node.offset(), "expected a type")),
        }
    }

    fn dialect_type(&self, node: &Node<'a>) -> Result<Type, Diagnostic> {
        let name = node.child(0).text();
        if name.starts_with("quant.") {
            return Err(self.error_at(node.offset(), "quantised types are not supported"));
        }
        let parameters = match node.children().nth(1) {
            None if name == Type::TOKEN_NAME => return Ok(Type::Token),
            None if !name.contains('.') => {
                let aliased = self.alias(node)?.as_type().cloned();
                return aliased.ok_or_else(|| self.error_at(node.offset(), "expected a type"));
            }
            _ if !self.registry.accepts_type(name) => {
                return Err(self.error_at(node.offset(), format!("unknown type !{name}")));
            }
            None => Some(Vec::new()),
            Some(body) => Self::match_body(Rule::type_parameters, &body)
                .and_then(|parameters| self.types_of(&parameters.child(0)).ok()),
        };
        Ok(match parameters {
            Some(parameters) => {
                Type::Dialect(Arc::new(DialectType { name: name.into(), parameters }))
            }
            None => Type::Opaque(super::attributes::on_one_line(node.text()).into()),
        })
    }

    /// The element type of a tensor or a number.
    pub(super) fn element_of(&self, node: &Node<'a>) -> Result<ElementType, Diagnostic> {
        match self.type_of(node)? {
            Type::Scalar(element) => Ok(element),
            Type::Index => Ok(ElementType::I64),
            ty => {
                Err(self.error_at(node.offset(), format!("{ty} is not a supported element type")))
            }
        }
    }

    fn shaped_type(&self, node: &Node<'a>) -> Result<Type, Diagnostic> {
        let mut shape = Some(Vec::new());
        let mut element = ElementType::F32;
        let mut encoding = None;
        for child in node.children().skip(1) {
            match child.rule() {
                Rule::unranked => shape = None,
                Rule::dimension if child.text() == "?x" => shape.get_or_insert_default().push(None),
                Rule::dimension => shape.get_or_insert_default().push(Some(self.count_of(&child)?)),
                Rule::attribute => encoding = Some(self.attribute_of(&child)?),
                _ => element = self.element_of(&child)?,
            }
        }
        if matches!(&encoding, Some(Attribute::Dialect(it)) if it.name.starts_with("sparse_tensor"))
        {
            return Err(self.error_at(node.offset(), "sparse tensors are not supported"));
        }
        if let Some(rank) = shape.as_ref().map(Vec::len).filter(|&rank| rank > MAX_RANK) {
            let message = format!("this type has {rank} dimensions, and the limit is {MAX_RANK}");
            return Err(self.error_at(node.offset(), message));
        }
        let mut sizes = shape.iter().flatten().flatten().map(|&size| size.max(1) as i64);
        if sizes.try_fold(element.bytes() as i64, i64::checked_mul).is_none() {
            return Err(self.error_at(node.offset(), "the size of this type overflows 64 bits"));
        }
        let sizes =
            shape.as_ref().and_then(|shape| shape.iter().copied().collect::<Option<Vec<_>>>());
        let plain = sizes.filter(|_| encoding.is_none()).map(|it| TensorType::new(element, it));
        Ok(match (node.child(0).text(), plain) {
            ("tensor", Some(ty)) => Type::Tensor(ty),
            ("tensor", None) => {
                Type::Dynamic(Arc::new(DynamicTensorType { element, shape, encoding }))
            }
            (_, Some(ty)) => Type::MemRef(ty),
            (_, None) => Type::Opaque(node.text().into()),
        })
    }
}

fn named_type(text: &str) -> Option<Type> {
    if let Some(element) = ElementType::from_name(text) {
        return Some(Type::Scalar(element));
    }
    let width = ["i", "si", "ui"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let is_builtin = width.is_some_and(|width| width.parse::<u16>().is_ok())
        || matches!(text, "none" | "tf32" | "f80" | "f128")
        || text.starts_with("vector<")
        || text.starts_with("complex<");
    if text == "index" { Some(Type::Index) } else { is_builtin.then(|| Type::Opaque(text.into())) }
}
