//! The constant data that ops carry.

use std::sync::Arc;

use runnel_tensor::{ElementType, Scalar, Tensor};

use crate::{CustomAttribute, DenseElements, Payload, Type};

/// A constant that an op carries.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attribute {
    /// `unit`, whose presence is all that it says.
    Unit,
    /// `true`, `1 : i32` or `0.5 : f32`.
    Scalar(Scalar),
    /// `"text"`.
    String(Arc<str>),
    /// A string that is not UTF-8.
    Bytes(Arc<[u8]>),
    /// A type.
    Type(Type),
    /// `@name`.
    Symbol(Arc<str>),
    /// `[a, b]`.
    Array(Vec<Attribute>),
    /// `array<i64: 1, 2>`.
    Integers(Vec<i64>),
    /// `array<...>` of any other element type, as a tensor of one dimension.
    DenseArray(Tensor),
    /// `dense<...> : tensor<...>`, or a `dense_resource`.
    Dense(DenseElements),
    /// `{name = value}`.
    Dictionary(Attributes),
    /// `#dialect.name<...>` that has no registered parser.
    #[doc(hidden)]
    Dialect(Arc<DialectAttribute>),
    /// `#dialect.name<...>` that has one.
    #[doc(hidden)]
    Custom(Payload),
    /// Any other attribute, such as an affine map, as it was written.
    #[doc(hidden)]
    Opaque(Arc<str>),
}

/// A dialect's attribute that has no Rust type of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DialectAttribute {
    /// The name, without the `#`.
    pub name: String,
    /// What is between the angle brackets.
    pub body: DialectBody,
}

/// The contents of a [`DialectAttribute`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DialectBody {
    /// There are no angle brackets.
    None,
    /// `<name = value, ...>`, in the order written.
    Fields(Vec<(String, Attribute)>),
    /// Anything else, with each line trimmed and the lines joined.
    Text(String),
}

impl Attribute {
    /// An attribute that holds `value`.
    #[doc(hidden)]
    pub fn custom(value: impl CustomAttribute) -> Self {
        Self::Custom(Payload::new(value))
    }

    /// `@name`.
    pub fn symbol(name: &str) -> Self {
        Self::Symbol(name.into())
    }

    /// `#dialect<enumeration CASE>`.
    pub fn enum_case(dialect: &str, enumeration: &str, case: &str) -> Self {
        Self::dialect_text(dialect, format_args!("{enumeration} {case}"))
    }

    /// `#name<text>`.
    pub fn dialect_text(name: &str, text: impl std::fmt::Display) -> Self {
        let body = DialectBody::Text(text.to_string());
        Self::Dialect(Arc::new(DialectAttribute { name: name.to_owned(), body }))
    }

    /// `#name<field = value, ...>`.
    pub fn record<'a>(name: &str, fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields = fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let body = DialectBody::Fields(fields);
        Self::Dialect(Arc::new(DialectAttribute { name: name.to_owned(), body }))
    }

    /// The number or boolean.
    pub fn as_scalar(&self) -> Option<Scalar> {
        if let Self::Scalar(value) = self { Some(*value) } else { None }
    }

    /// The value of an integer of any width.
    pub fn as_integer(&self) -> Option<i64> {
        self.as_scalar().filter(|value| value.ty().is_integer())?.to_int().try_into().ok()
    }

    /// The value of a float of any width.
    pub fn as_float(&self) -> Option<f64> {
        self.as_scalar().filter(|value| value.ty().is_float()).map(Scalar::to_f64)
    }

    /// The value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        self.as_scalar().filter(|value| value.ty() == ElementType::Bool).map(Scalar::to_bool)
    }

    /// The text of a string, or the name of a symbol.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) | Self::Symbol(text) = self { Some(text) } else { None }
    }

    /// The type.
    pub fn as_type(&self) -> Option<&Type> {
        if let Self::Type(ty) = self { Some(ty) } else { None }
    }

    /// The items of `[...]`.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The entries of `{...}`.
    pub fn as_dictionary(&self) -> Option<&Attributes> {
        if let Self::Dictionary(entries) = self { Some(entries) } else { None }
    }

    /// The constant tensor.
    pub fn as_dense(&self) -> Option<&DenseElements> {
        if let Self::Dense(elements) = self { Some(elements) } else { None }
    }

    /// The integers or booleans of an `array<...>`, of `[...]` or of a dense tensor, flattened.
    pub fn to_integers(&self) -> Option<Vec<i64>> {
        /// A splat can claim any size, and no list of dimensions or devices is longer than this.
        const LONGEST: usize = 1 << 20;
        let integer = |value: Scalar| value.ty().integer_range().map(|_| value.to_int() as i64);
        match self {
            Self::Integers(values) => Some(values.clone()),
            Self::DenseArray(values) => values.elements().map(integer).collect(),
            Self::Dense(values) if values.ty().element_count() <= LONGEST => {
                values.elements().map(integer).collect()
            }
            Self::Array(items) => items.iter().map(|item| integer(item.as_scalar()?)).collect(),
            _ => None,
        }
    }

    /// The `CASE` of `#dialect<enumeration CASE>`.
    pub fn as_enum_case(&self, enumeration: &str) -> Option<&str> {
        let Self::Dialect(attribute) = self else { return None };
        let DialectBody::Text(text) = &attribute.body else { return None };
        text.strip_prefix(enumeration)?.strip_prefix(' ').map(str::trim)
    }

    /// The fields of `#name<field = value, ...>`.
    pub fn as_record(&self, name: &str) -> Option<&[(String, Self)]> {
        let Self::Dialect(attribute) = self else { return None };
        let DialectBody::Fields(fields) = &attribute.body else { return None };
        (attribute.name == name).then_some(fields)
    }

    /// One entry of a dictionary or of `#name<field = value, ...>`.
    pub fn field(&self, key: &str) -> Option<&Self> {
        let Self::Dialect(attribute) = self else { return self.as_dictionary()?.get(key) };
        let DialectBody::Fields(fields) = &attribute.body else { return None };
        fields.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value of a custom attribute of type `T`.
    #[doc(hidden)]
    pub fn downcast<T: CustomAttribute>(&self) -> Option<&T> {
        if let Self::Custom(payload) = self { payload.downcast() } else { None }
    }

    /// Calls `visit` with the name of each symbol that this refers to.
    #[doc(hidden)]
    pub fn for_each_symbol<'a>(&'a self, visit: &mut impl FnMut(&'a str)) {
        match self {
            Self::Symbol(name) => visit(name),
            Self::Array(items) => items.iter().for_each(|item| item.for_each_symbol(visit)),
            Self::Dictionary(entries) => {
                entries.iter().for_each(|(_, value)| value.for_each_symbol(visit));
            }
            _ => {}
        }
    }
}

macro_rules! conversions {
    ($($value:ident: $source:ty => $attribute:expr,)*) => {
        $(impl From<$source> for Attribute {
            fn from($value: $source) -> Self {
                $attribute
            }
        })*
    };
}

conversions! {
    value: Scalar => Self::Scalar(value),
    value: bool => Scalar::from_bool(value).into(),
    value: i64 => Scalar::from_int(ElementType::I64, value.into()).into(),
    value: usize => (value as i64).into(),
    value: f64 => Scalar::from_f64(ElementType::F64, value).into(),
    text: &str => Self::String(text.into()),
    text: String => Self::String(text.into()),
    ty: Type => Self::Type(ty),
    values: Vec<i64> => Self::Integers(values),
    values: &[usize] => Self::Integers(values.iter().map(|&value| value as i64).collect()),
    values: Vec<usize> => values.as_slice().into(),
    elements: DenseElements => Self::Dense(elements),
    tensor: Tensor => Self::Dense(tensor.into()),
    entries: Attributes => Self::Dictionary(entries),
}

/// Named attributes, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(Vec<(String, Attribute)>);

impl Attributes {
    /// No attributes.
    pub fn new() -> Self {
        Self::default()
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(key, _)| key.as_str().cmp(name))
    }

    /// The attribute with this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.find(name).ok().map(|index| &self.0[index].1)
    }

    /// Sets an attribute, and returns the one that it replaces.
    pub fn insert(&mut self, name: &str, value: impl Into<Attribute>) -> Option<Attribute> {
        match self.find(name) {
            Ok(index) => Some(std::mem::replace(&mut self.0[index].1, value.into())),
            Err(index) => {
                self.0.insert(index, (name.to_owned(), value.into()));
                None
            }
        }
    }

    /// These attributes and one more.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.insert(name, value);
        self
    }

    /// Removes an attribute and returns it.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        self.find(name).ok().map(|index| self.0.remove(index).1)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> + Clone {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl<N: AsRef<str>> FromIterator<(N, Attribute)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (N, Attribute)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::new(), |all, (name, value)| all.with(name.as_ref(), value))
    }
}
