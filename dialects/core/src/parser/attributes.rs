//! Builds attributes from the grammar's matches, and expands aliases.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use runnel_tensor::{ElementType, Tensor, TensorType};
use rustc_hash::FxHashMap;

use super::grammar::Rule;
use super::{Node, Parser};
use crate::{Attribute, Attributes, Diagnostic, DialectAttribute, DialectBody, Operation};

/// The uses of aliases may copy this much text, and so much more for each byte of the file.
const FREE_COPIES: usize = 8 << 20;
const MOST_COPIES_PER_BYTE: usize = 16;

/// What an alias costs once the aliases in it are expanded.
#[derive(Clone, Copy, Default)]
struct Expansion {
    bytes: usize,
    depth: usize,
}

/// The attributes and types that have been given names.
#[derive(Default)]
pub(super) struct Aliases<'a> {
    defined: FxHashMap<&'a str, (Attribute, Expansion)>,
    /// The cost of the aliases that were used since the last definition began.
    used: Cell<Expansion>,
    /// The length of all the text that has been copied for uses of aliases.
    copied: Cell<usize>,
}

impl<'a> Parser<'a> {
    /// Reads an attribute.
    pub fn attribute(&mut self) -> Result<Attribute, Diagnostic> {
        let node = self.rule(Rule::attribute, "an attribute")?;
        self.attribute_of(&node)
    }

    /// Reads `{name = value, ...}` if it is next.
    pub(crate) fn optional_dictionary(&mut self) -> Result<Attributes, Diagnostic> {
        let mut attributes = Attributes::new();
        self.extend_dictionary(&mut attributes).map(|()| attributes)
    }

    /// Adds `{name = value, ...}` to the op's attributes, if it is next.
    pub fn attributes(&mut self, op: &mut Operation) -> Result<(), Diagnostic> {
        self.extend_dictionary(&mut op.attributes)
    }

    /// [`Self::attributes`] after the word `attributes`, for an op whose region could follow.
    pub fn keyword_attributes(&mut self, op: &mut Operation) -> Result<(), Diagnostic> {
        if self.eat("attributes") { self.attributes(op) } else { Ok(()) }
    }

    fn extend_dictionary(&mut self, attributes: &mut Attributes) -> Result<(), Diagnostic> {
        if !self.peek("{") {
            return Ok(());
        }
        let node = self.rule(Rule::dictionary, "a dictionary of attributes")?;
        self.add_entries(&node, attributes)
    }

    fn add_entries(&self, node: &Node<'a>, attributes: &mut Attributes) -> Result<(), Diagnostic> {
        let mut entries = BTreeMap::new();
        for entry in node.children() {
            let name = self.name_of(&entry.child(0))?;
            let value =
                entry.children().nth(1).map(|value| self.attribute_of(&value)).transpose()?;
            if entries.contains_key(&name) || attributes.get(&name).is_some() {
                return Err(self.error_at(entry.offset(), format!("'{name}' is given twice")));
            }
            entries.insert(name, value.unwrap_or(Attribute::Unit));
        }
        // In any other order than that of their names, each would move all those after it.
        for (name, value) in entries {
            attributes.insert(&name, value);
        }
        Ok(())
    }

    pub(super) fn attribute_of(&self, node: &Node<'a>) -> Result<Attribute, Diagnostic> {
        let node = node.child(0);
        let verbatim = || Attribute::Opaque(on_one_line(node.text()).into());
        Ok(match node.rule() {
            Rule::typed_number => self.typed_number(&node)?,
            Rule::boolean => (node.text() == "true").into(),
            Rule::unit => Attribute::Unit,
            Rule::string => match String::from_utf8(self.bytes_of(&node)?) {
                Ok(text) => text.into(),
                Err(error) => Attribute::Bytes(error.into_bytes().into()),
            },
            Rule::array => Attribute::Array(
                node.children().map(|item| self.attribute_of(&item)).collect::<Result<_, _>>()?,
            ),
            Rule::dictionary => {
                let mut entries = Attributes::new();
                self.add_entries(&node, &mut entries)?;
                entries.into()
            }
            Rule::symbol_path if node.children().count() == 1 => {
                Attribute::symbol(&self.name_of(&node.child(0).child(0))?)
            }
            Rule::dialect_attribute => match (node.child(0).text(), node.children().nth(1)) {
                (name, Some(body)) => self.dialect_attribute(name, &body)?,
                (name, None) if name.contains('.') => dialect_attribute(name, DialectBody::None),
                (_, None) => self.alias(&node)?.clone(),
            },
            Rule::dense_array => self.dense_array(&node)?,
            Rule::dense | Rule::dense_resource => self.dense_of(&node)?.into(),
            Rule::ty => match node.text().split('<').next() {
                Some("affine_map" | "affine_set" | "strided") => verbatim(),
                _ => self.type_of(&node)?.into(),
            },
            _ => verbatim(),
        })
    }

    fn typed_number(&self, node: &Node<'a>) -> Result<Attribute, Diagnostic> {
        let number = node.child(0);
        let is_float = number.text().contains(['.', 'e', 'E']) && !number.text().contains('x');
        let ty = match node.children().nth(1) {
            Some(ty) => match ty.text().strip_prefix('s').and_then(ElementType::from_name) {
                Some(signed) if signed.is_signed() => signed,
                _ => self.element_of(&ty)?,
            },
            None if is_float => ElementType::F64,
            None => ElementType::I64,
        };
        Ok(self.scalar_of(&number, ty)?.into())
    }

    fn dense_array(&self, node: &Node<'a>) -> Result<Attribute, Diagnostic> {
        let element = self.element_of(&node.child(0))?;
        let items = node.children().skip(1).map(|item| self.scalar_of(&item, element));
        let items = items.collect::<Result<Vec<_>, _>>()?;
        if element == ElementType::I64 {
            return Ok(Attribute::Integers(items.iter().map(|it| it.to_int() as i64).collect()));
        }
        let ty = TensorType::new(element, [items.len()]);
        Ok(Attribute::DenseArray(Tensor::from_fn(ty, |position| items[position])))
    }

    /// Matches `rule` in the text between the angle brackets of `body`.
    pub(super) fn match_body(rule: Rule, body: &Node<'a>) -> Option<Node<'a>> {
        Self::match_in(rule, inside(body), body.offset() + 1).ok()
    }

    pub(super) fn dialect_attribute(
        &self,
        name: &str,
        body: &Node<'a>,
    ) -> Result<Attribute, Diagnostic> {
        if let Some(parse) = self.registry.attribute_parser(name) {
            return parse(inside(body))
                .map_err(|error| self.error_at(body.offset() + 1 + error.offset, error.message));
        }
        let field = |field: Node<'a>| {
            Some((field.child(0).text().to_owned(), self.attribute_of(&field.child(1)).ok()?))
        };
        let fields = Self::match_body(Rule::fields, body).and_then(|fields| {
            fields.children().filter(|child| child.rule() == Rule::field).map(field).collect()
        });
        let text = || DialectBody::Text(on_one_line(inside(body)));
        let attribute = dialect_attribute(name, fields.map_or_else(text, DialectBody::Fields));
        match self.registry.check_attribute(name, &attribute) {
            Ok(()) => Ok(attribute),
            Err(error) => Err(self.error_at(body.offset(), format!("#{name} {error}"))),
        }
    }

    /// What the alias that `node` names stands for.
    pub(super) fn alias(&self, node: &Node<'a>) -> Result<&Attribute, Diagnostic> {
        let Some((attribute, expansion)) = self.aliases.defined.get(node.text()) else {
            return Err(self.error_at(node.offset(), format!("{} is not defined", node.text())));
        };
        // The uses of a constant share its elements.
        if !matches!(attribute, Attribute::Dense(_)) {
            self.aliases.copied.update(|bytes| bytes + expansion.bytes);
        }
        if self.aliases.copied.get() > FREE_COPIES + MOST_COPIES_PER_BYTE * self.text.len() {
            let message = format!("{} is too long to be used this often", node.text());
            return Err(self.error_at(node.offset(), message));
        }
        let Expansion { bytes, depth } = self.aliases.used.get();
        let bytes = bytes.saturating_add(expansion.bytes);
        self.aliases.used.set(Expansion { bytes, depth: depth.max(expansion.depth) });
        Ok(attribute)
    }

    pub(super) fn alias_definition(&mut self) -> Result<(), Diagnostic> {
        // Aliases of aliases could otherwise nest without bound, or double in size at each step.
        const DEEPEST: usize = 8;
        const MOST_GROWTH: usize = 1 << 20;
        let name = self.rule(Rule::alias_name, "the name of an alias")?;
        self.expect("=")?;
        if self.peek("loc") {
            return self.location_alias(name.text());
        }
        self.aliases.used.take();
        let attribute = self.attribute()?;
        let used = self.aliases.used.take();
        if used.depth >= DEEPEST || used.bytes > self.text.len() + MOST_GROWTH {
            return Err(self.error_at(name.offset(), "this alias expands too many others"));
        }
        let bytes = used.bytes + self.offset - name.offset();
        let definition = (attribute, Expansion { bytes, depth: used.depth + 1 });
        match self.aliases.defined.insert(name.text(), definition) {
            Some(_) => {
                Err(self.error_at(name.offset(), format!("{} is defined twice", name.text())))
            }
            None => Ok(()),
        }
    }
}

fn dialect_attribute(name: &str, body: DialectBody) -> Attribute {
    Attribute::Dialect(Arc::new(DialectAttribute { name: name.to_owned(), body }))
}

fn inside<'a>(body: &Node<'a>) -> &'a str {
    &body.text()[1..body.text().len() - 1]
}

/// The text without its comments and line breaks, so that it prints the same at any indentation.
pub(super) fn on_one_line(text: &str) -> String {
    fn without_comment(line: &str) -> &str {
        let mut comments = line.match_indices("//").map(|(offset, _)| &line[..offset]);
        comments.find(|before| before.matches('"').count() % 2 == 0).unwrap_or(line).trim()
    }
    text.lines().map(without_comment).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
