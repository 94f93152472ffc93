//! The dimension numbers of `dot_general`, `gather` and `scatter`.

use runnel_core::{Attribute, Attributes, OpError, Operation, Registry, ensure};

/// A field of a record of dimension numbers. An absent one has its default.
trait Field: Default {
    fn read(attribute: &Attribute) -> Option<Self>;
    fn write(&self) -> Option<Attribute>;
}

impl Field for usize {
    fn read(attribute: &Attribute) -> Option<Self> {
        // A negative dimension becomes a huge one, which the verifier finds out of range.
        attribute.as_integer().map(|value| value as usize)
    }

    fn write(&self) -> Option<Attribute> {
        Some((*self).into())
    }
}

impl Field for Vec<usize> {
    fn read(attribute: &Attribute) -> Option<Self> {
        match attribute {
            Attribute::Integers(values) => Some(values.iter().map(|&it| it as usize).collect()),
            _ => attribute.as_array()?.iter().map(usize::read).collect(),
        }
    }

    fn write(&self) -> Option<Attribute> {
        (!self.is_empty()).then(|| Attribute::Array(self.iter().map(|&it| it.into()).collect()))
    }
}

macro_rules! record {
    (
        $(#[$doc:meta])* $name:ident in $key:literal as $record:literal {
            $($(#[$field_doc:meta])* $field:ident: $ty:ty,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl $name {
            pub(crate) fn read(op: &Operation) -> Result<Self, OpError> {
                Self::from_attribute(op.attribute($key).ok_or(concat!("needs '", $key, "'"))?)
            }

            pub(crate) fn register(registry: &mut Registry) {
                registry.add_attribute_check($record, |it| Self::from_attribute(it).map(drop));
            }

            /// Replaces the attributes that are named after its fields by one record.
            pub(crate) fn collect(attributes: &mut Attributes) -> Result<(), OpError> {
                let names = [$(stringify!($field)),*].into_iter();
                let fields = names.filter_map(|name| Some((name, attributes.remove(name)?)));
                let numbers = Self::from_attribute(&Attribute::record($record, fields))?;
                attributes.insert($key, numbers.to_attribute());
                Ok(())
            }

            fn from_attribute(attribute: &Attribute) -> Result<Self, OpError> {
                let fields = attribute.as_record($record);
                let fields = fields.ok_or(concat!("needs the form #", $record, "<name = value, ...>"))?;
                let mut numbers = Self::default();
                for (index, (name, value)) in fields.iter().enumerate() {
                    let is_new = fields[..index].iter().all(|(earlier, _)| earlier != name);
                    ensure!(is_new, "gives '{name}' twice");
                    let invalid = || format!("has an invalid '{name}'");
                    match name.as_str() {
                        $(stringify!($field) => numbers.$field = Field::read(value).ok_or_else(invalid)?,)*
                        _ => return Err(format!("has the unknown field '{name}'").into()),
                    }
                }
                Ok(numbers)
            }

            #[doc = concat!("The attribute `", $key, "`.")]
            pub fn to_attribute(&self) -> Attribute {
                let fields = [$((stringify!($field), self.$field.write())),*];
                Attribute::record($record, fields.into_iter().filter_map(|(name, it)| Some((name, it?))))
            }
        }
    };
}

record! {
    /// Which dimensions a product pairs. Its result has the batching dimensions, then the other
    /// uncontracted dimensions of `lhs`, then those of `rhs`.
    DotDimensions in "dot_dimension_numbers" as "stablehlo.dot" {
        /// The dimensions of `lhs` that are shared and kept.
        lhs_batching_dimensions: Vec<usize>,
        /// Their partners in `rhs`.
        rhs_batching_dimensions: Vec<usize>,
        /// The dimensions of `lhs` that are summed over.
        lhs_contracting_dimensions: Vec<usize>,
        /// Their partners in `rhs`.
        rhs_contracting_dimensions: Vec<usize>,
    }
}

impl DotDimensions {
    /// The dimensions of a `dot_general`.
    pub fn of(op: &Operation) -> Self {
        Self::read(op).unwrap_or_default()
    }

    /// The dimensions of a `dot` whose `lhs` has this rank.
    pub fn of_dot(lhs_rank: usize) -> Self {
        Self {
            lhs_contracting_dimensions: vec![lhs_rank.saturating_sub(1)],
            rhs_contracting_dimensions: vec![0],
            ..Self::default()
        }
    }

    /// The dimensions of `lhs` that are neither batching nor contracting.
    pub fn lhs_free_dimensions(&self, rank: usize) -> Vec<usize> {
        others(rank, &[&self.lhs_batching_dimensions, &self.lhs_contracting_dimensions])
    }

    /// The dimensions of `rhs` that are neither batching nor contracting.
    pub fn rhs_free_dimensions(&self, rank: usize) -> Vec<usize> {
        others(rank, &[&self.rhs_batching_dimensions, &self.rhs_contracting_dimensions])
    }
}

/// The dimensions below `rank` that are in none of the lists.
pub(crate) fn others(rank: usize, lists: &[&[usize]]) -> Vec<usize> {
    (0..rank).filter(|dimension| !lists.iter().any(|list| list.contains(dimension))).collect()
}

record! {
    /// How `gather` maps an index of its result to one of its operand.
    GatherDimensions in "dimension_numbers" as "stablehlo.gather" {
        /// The dimensions of the result that run along a slice.
        offset_dims: Vec<usize>,
        /// The dimensions of a slice that the result leaves out.
        collapsed_slice_dims: Vec<usize>,
        /// The dimensions of the operand that are shared with the indices.
        operand_batching_dims: Vec<usize>,
        /// Their partners in the indices.
        start_indices_batching_dims: Vec<usize>,
        /// The operand's dimension for each item of an index vector.
        start_index_map: Vec<usize>,
        /// The dimension of the indices that holds the vectors. It may equal their rank.
        index_vector_dim: usize,
    }
}

impl GatherDimensions {
    /// The dimensions of a `gather` or `dynamic_gather`.
    pub fn of(op: &Operation) -> Self {
        Self::read(op).unwrap_or_default()
    }

    /// The operand's dimension for each of `offset_dims`.
    pub fn operand_offset_dims(&self, rank: usize) -> Vec<usize> {
        others(rank, &[&self.collapsed_slice_dims, &self.operand_batching_dims])
    }
}

record! {
    /// How `scatter` maps an index of its updates to one of its inputs.
    ScatterDimensions in "scatter_dimension_numbers" as "stablehlo.scatter" {
        /// The dimensions of the updates that run along a window.
        update_window_dims: Vec<usize>,
        /// The dimensions of a window that the updates leave out.
        inserted_window_dims: Vec<usize>,
        /// The dimensions of the inputs that are shared with the indices.
        input_batching_dims: Vec<usize>,
        /// Their partners in the indices.
        scatter_indices_batching_dims: Vec<usize>,
        /// The inputs' dimension for each item of an index vector.
        scatter_dims_to_operand_dims: Vec<usize>,
        /// The dimension of the indices that holds the vectors. It may equal their rank.
        index_vector_dim: usize,
    }
}

impl ScatterDimensions {
    /// The dimensions of a `scatter`.
    pub fn of(op: &Operation) -> Self {
        Self::read(op).unwrap_or_default()
    }

    /// The gather that reads the elements which this scatter writes.
    pub fn as_gather(&self) -> GatherDimensions {
        GatherDimensions {
            offset_dims: self.update_window_dims.clone(),
            collapsed_slice_dims: self.inserted_window_dims.clone(),
            operand_batching_dims: self.input_batching_dims.clone(),
            start_indices_batching_dims: self.scatter_indices_batching_dims.clone(),
            start_index_map: self.scatter_dims_to_operand_dims.clone(),
            index_vector_dim: self.index_vector_dim,
        }
    }
}
