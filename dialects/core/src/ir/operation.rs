//! One op.

use std::fmt;
use std::sync::Arc;

use crate::{
    Attribute, Attributes, CustomAttribute, Diagnostic, Dialect, Location, Module, OpDefinition,
    Region, Value, ValueMap,
};

/// What an op is. A variant of a dialect's enum converts to this.
#[derive(Clone)]
#[non_exhaustive]
pub enum OpName {
    /// An op of a dialect.
    #[doc(hidden)]
    Registered(&'static OpDefinition),
    /// An op of which only the name is known.
    #[doc(hidden)]
    Unregistered(Arc<str>),
}

impl OpName {
    /// The full name, such as `func.call`.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Registered(definition) => definition.name(),
            Self::Unregistered(name) => name,
        }
    }
}

impl<D: Dialect> From<D> for OpName {
    fn from(kind: D) -> Self {
        Self::Registered(kind.definition())
    }
}

impl PartialEq for OpName {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Display for OpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for OpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// An op, which owns its regions. A plain clone defines the same values as the original.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operation {
    /// What the op is.
    pub name: OpName,
    /// The values that it uses.
    pub operands: Vec<Value>,
    /// The values that it defines.
    pub results: Vec<Value>,
    /// Its constant data. Properties (`<{...}>`) are here too.
    pub attributes: Attributes,
    /// Its nested code.
    pub regions: Vec<Region>,
    /// Where it came from.
    pub location: Location,
}

impl Operation {
    /// An op without attributes or regions.
    pub fn new(
        name: impl Into<OpName>,
        operands: impl Into<Vec<Value>>,
        results: impl Into<Vec<Value>>,
        location: &Location,
    ) -> Self {
        Self {
            name: name.into(),
            operands: operands.into(),
            results: results.into(),
            attributes: Attributes::new(),
            regions: Vec::new(),
            location: location.clone(),
        }
    }

    /// This op with other operands.
    #[must_use]
    pub fn with_operands(self, operands: impl Into<Vec<Value>>) -> Self {
        Self { operands: operands.into(), ..self }
    }

    /// This op with other results.
    #[must_use]
    pub fn with_results(self, results: impl Into<Vec<Value>>) -> Self {
        Self { results: results.into(), ..self }
    }

    /// This op with one more attribute.
    #[must_use]
    pub fn with_attribute(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.attributes.insert(name, value);
        self
    }

    /// This op with one more region.
    #[must_use]
    pub fn with_region(mut self, region: Region) -> Self {
        self.regions.push(region);
        self
    }

    /// The row of the op in its dialect's table.
    pub fn definition(&self) -> Option<&'static OpDefinition> {
        if let OpName::Registered(definition) = self.name { Some(definition) } else { None }
    }

    /// Which op of the dialect `D` this is.
    pub fn kind<D: Dialect>(&self) -> Option<D> {
        let definition = self.definition()?;
        let kind = *D::ALL.get(definition.index)?;
        std::ptr::eq(kind.definition(), definition).then_some(kind)
    }

    /// Whether this is the op `kind`.
    pub fn is<D: Dialect>(&self, kind: D) -> bool {
        self.definition().is_some_and(|definition| std::ptr::eq(definition, kind.definition()))
    }

    /// The attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(name)
    }

    /// An integer attribute.
    pub fn integer(&self, name: &str) -> Option<i64> {
        self.attribute(name)?.as_integer()
    }

    /// A list of integers, which is empty if the attribute is absent.
    pub fn integers(&self, name: &str) -> Vec<i64> {
        self.attribute(name).and_then(Attribute::to_integers).unwrap_or_default()
    }

    /// [`Self::integers`], for a list that the verifier has found to be non-negative.
    pub fn sizes(&self, name: &str) -> Vec<usize> {
        self.integers(name).into_iter().map(|value| value as usize).collect()
    }

    /// Whether a boolean attribute is true, or a unit attribute is present.
    pub fn flag(&self, name: &str) -> bool {
        self.attribute(name).is_some_and(|a| *a == Attribute::Unit || a.as_bool() == Some(true))
    }

    /// A string attribute, or the name of a symbol.
    pub fn string(&self, name: &str) -> Option<&str> {
        self.attribute(name)?.as_str()
    }

    /// A custom attribute of type `T`.
    #[doc(hidden)]
    pub fn custom<T: CustomAttribute>(&self, name: &str) -> Option<&T> {
        self.attribute(name)?.downcast()
    }

    /// An error at this op, which reads "'dialect.name' op `message`".
    pub fn error(&self, message: impl fmt::Display) -> Diagnostic {
        Diagnostic::new(&self.location, format!("'{}' op {message}", self.name))
    }

    /// Whether the op ends a region.
    pub fn is_terminator(&self) -> bool {
        self.definition().is_some_and(|definition| definition.terminator)
    }

    /// Whether the op, with everything in its regions, does nothing but compute its results.
    pub fn is_pure(&self) -> bool {
        let mut nested = self.regions.iter().flat_map(|region| &region.ops);
        self.definition().is_some_and(|definition| (definition.is_pure)(self))
            && nested.all(|op| op.is_terminator() || op.is_pure())
    }

    /// Calls `visit` on this op and then on every op nested in it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.regions.iter().for_each(|region| region.walk(visit));
    }

    /// The operands, then the outer values that the regions use.
    pub fn used_values(&self) -> Vec<Value> {
        let captured = self.regions.iter().flat_map(Region::captured_values);
        self.operands.iter().copied().chain(captured).collect()
    }

    /// A copy that defines fresh values. `map` renames its uses, and gains what it defines.
    pub fn clone_fresh(&self, module: &mut Module, map: &mut ValueMap) -> Self {
        Self {
            name: self.name.clone(),
            operands: self.operands.iter().map(|&value| map.get(value)).collect(),
            attributes: self.attributes.clone(),
            regions: self.regions.iter().map(|region| region.clone_fresh(module, map)).collect(),
            results: map.refresh(module, &self.results),
            location: self.location.clone(),
        }
    }
}
