//! The attributes of a convolution.

use std::fmt;

use runnel_core::{
    Attribute, CustomAttribute, Operation, Registry, Separated, TextError, parse_attribute,
};

use super::window::{Window, padding, steps};

/// What each dimension of a convolution's input, kernel and output is: `#stablehlo.conv`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConvolutionDimensions {
    /// `b` of the input.
    pub input_batch_dimension: usize,
    /// `f` of the input.
    pub input_feature_dimension: usize,
    /// `0, 1, ...` of the input.
    pub input_spatial_dimensions: Vec<usize>,
    /// `i` of the kernel.
    pub kernel_input_feature_dimension: usize,
    /// `o` of the kernel.
    pub kernel_output_feature_dimension: usize,
    /// `0, 1, ...` of the kernel.
    pub kernel_spatial_dimensions: Vec<usize>,
    /// `b` of the output.
    pub output_batch_dimension: usize,
    /// `f` of the output.
    pub output_feature_dimension: usize,
    /// `0, 1, ...` of the output.
    pub output_spatial_dimensions: Vec<usize>,
}

/// The letters of the first two dimensions of each layout.
const LETTERS: [[&str; 2]; 3] = [["b", "f"], ["i", "o"], ["b", "f"]];

/// The names of the three parts of each layout, in the raw form.
pub(crate) const FIELDS: [[&str; 3]; 3] = [
    ["input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"],
    [
        "kernel_input_feature_dimension",
        "kernel_output_feature_dimension",
        "kernel_spatial_dimensions",
    ],
    ["output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"],
];

impl ConvolutionDimensions {
    /// For the input, the kernel and the output: the two lettered dimensions, then the spatial ones.
    pub(crate) fn layouts(&self) -> [Vec<usize>; 3] {
        [
            (
                self.input_batch_dimension,
                self.input_feature_dimension,
                &self.input_spatial_dimensions,
            ),
            (
                self.kernel_input_feature_dimension,
                self.kernel_output_feature_dimension,
                &self.kernel_spatial_dimensions,
            ),
            (
                self.output_batch_dimension,
                self.output_feature_dimension,
                &self.output_spatial_dimensions,
            ),
        ]
        .map(|(first, second, spatial)| [&[first, second], spatial.as_slice()].concat())
    }

    fn from_layouts([input, kernel, output]: &[Vec<usize>; 3]) -> Self {
        Self {
            input_batch_dimension: input[0],
            input_feature_dimension: input[1],
            input_spatial_dimensions: input[2..].to_vec(),
            kernel_input_feature_dimension: kernel[0],
            kernel_output_feature_dimension: kernel[1],
            kernel_spatial_dimensions: kernel[2..].to_vec(),
            output_batch_dimension: output[0],
            output_feature_dimension: output[1],
            output_spatial_dimensions: output[2..].to_vec(),
        }
    }

    fn parse_raw(fields: &str) -> Option<Self> {
        Self::from_fields(&parse_attribute(&Registry::new(), &format!("#conv.raw<{fields}>")).ok()?)
    }

    /// The dimensions that a record or a dictionary gives under the names of the raw form.
    pub(crate) fn from_fields(record: &Attribute) -> Option<Self> {
        let mut layouts = [const { Vec::new() }; 3];
        for (layout, [first, second, spatial]) in layouts.iter_mut().zip(FIELDS) {
            for name in [first, second] {
                layout.push(record.field(name)?.as_integer()? as usize);
            }
            let spatial = record.field(spatial).map_or(Some(Vec::new()), |it| it.to_integers())?;
            layout.extend(spatial.iter().map(|&dimension| dimension as usize));
        }
        Some(Self::from_layouts(&layouts))
    }
}

fn labels(letters: [&str; 2]) -> impl Iterator<Item = String> {
    letters.into_iter().map(str::to_owned).chain((0usize..).map(|spatial| spatial.to_string()))
}

impl CustomAttribute for ConvolutionDimensions {
    const NAME: &'static str = "stablehlo.conv";

    fn parse(text: &str) -> Result<Self, TextError> {
        if let Some(fields) = text.trim_start().strip_prefix("raw") {
            return Self::parse_raw(fields).ok_or_else(|| TextError::new(0, "invalid dimensions"));
        }
        let compact: String = text.split_whitespace().collect();
        let split = || {
            let (input, rest) = compact.strip_prefix('[')?.strip_suffix(']')?.split_once("]x[")?;
            let (kernel, output) = rest.split_once("]->[")?;
            Some([input, kernel, output])
        };
        let expected = "expected dimensions such as [b, 0, f]x[0, i, o]->[b, 0, f]";
        let lists = split().ok_or_else(|| TextError::new(0, expected))?;
        let mut layouts = [const { Vec::new() }; 3];
        for ((layout, list), letters) in layouts.iter_mut().zip(lists).zip(LETTERS) {
            let items: Vec<_> = list.split(',').collect();
            for label in labels(letters).take(items.len().max(2)) {
                let missing = || TextError::new(0, format!("[{list}] lacks the dimension {label}"));
                layout.push(items.iter().position(|&item| item == label).ok_or_else(missing)?);
            }
        }
        Ok(Self::from_layouts(&layouts))
    }
}

impl fmt::Display for ConvolutionDimensions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layouts = self.layouts();
        let labelled = |side: usize| -> Option<Vec<String>> {
            let layout = &layouts[side];
            let label = |d| labels(LETTERS[side]).nth(layout.iter().position(|&it| it == d)?);
            (0..layout.len()).map(label).collect()
        };
        if let [Some(input), Some(kernel), Some(output)] = &[0, 1, 2].map(labelled) {
            let [input, kernel, output] = [input, kernel, output].map(Separated);
            return write!(f, "[{input}]x[{kernel}]->[{output}]");
        }
        let fields = layouts.iter().zip(FIELDS).map(|(layout, [first, second, spatial])| {
            let rest = Separated(&layout[2..]);
            format!("{first} = {}, {second} = {}, {spatial} = [{rest}]", layout[0], layout[1])
        });
        write!(f, "raw {}", Separated(fields))
    }
}

/// The attributes of `convolution`, with the defaults filled in. Lists go by spatial dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// What each dimension is.
    pub dimensions: ConvolutionDimensions,
    /// The step between windows.
    pub window_strides: Vec<usize>,
    /// The padding before and after the dilated input, which may be negative.
    pub padding: Vec<(i64, i64)>,
    /// The step between the input's elements, once zeros are put between them.
    pub lhs_dilation: Vec<usize>,
    /// The step between the kernel's elements.
    pub rhs_dilation: Vec<usize>,
    /// Whether the window is reversed.
    pub window_reversal: Vec<bool>,
    /// The number of groups into which the input's and the output's features are split.
    pub feature_group_count: usize,
    /// The number of groups into which the input's batch and the output's features are split.
    pub batch_group_count: usize,
}

impl Convolution {
    /// The attributes of a `convolution` or `dynamic_conv`.
    pub fn of(op: &Operation) -> Self {
        let dimensions: ConvolutionDimensions =
            op.custom("dimension_numbers").cloned().unwrap_or_default();
        let rank = dimensions.input_spatial_dimensions.len();
        let reversal: Vec<_> = op.integers("window_reversal").iter().map(|&it| it != 0).collect();
        Self {
            dimensions,
            window_strides: steps(op, "window_strides", rank),
            padding: padding(op, rank),
            lhs_dilation: steps(op, "lhs_dilation", rank),
            rhs_dilation: steps(op, "rhs_dilation", rank),
            window_reversal: if reversal.is_empty() { vec![false; rank] } else { reversal },
            feature_group_count: op.integer("feature_group_count").unwrap_or(1) as usize,
            batch_group_count: op.integer("batch_group_count").unwrap_or(1) as usize,
        }
    }

    /// The window of a kernel with these spatial sizes.
    pub fn window(&self, window_dimensions: Vec<usize>) -> Window {
        Window {
            window_dimensions,
            window_strides: self.window_strides.clone(),
            base_dilations: self.lhs_dilation.clone(),
            window_dilations: self.rhs_dilation.clone(),
            padding: self.padding.clone(),
        }
    }
}
