//! Chooses a kernel's register tile, by estimating the cycles that each would take.
//!
//! The model is a core that issues two vector operations and two loads in a cycle, with a latency
//! of four cycles for an addition.

use runnel_ein::{Expr, Formula, Graph, Node, Reducer, Role, Source, Var, points};
use runnel_tensor::{BinaryOp, ElementType};
use rustc_hash::FxHashMap;

use super::grid::Shapes;
use super::reduction::can_spread;
use crate::VectorUnit;
use crate::cost::{long_reductions, reduced_vars};

const VECTORS: [usize; 5] = [1, 2, 3, 4, 8];
const ROWS: [usize; 10] = [2, 3, 4, 5, 6, 7, 8, 12, 14, 16];
const FIRST_CACHE: f64 = 32_768.0;
const CACHE_LINE: usize = 64;
const LATENCY: f64 = 4.0;

/// More rows than this, a power of two apart, do not fit one set of the first cache.
const MOST_STREAMS: usize = 8;

/// The most instructions that unrolling may make, which bounds the time to compile.
const MOST_INSTRUCTIONS: f64 = 800.0;

/// An instruction must save this many cycles to be worth compiling.
const CYCLES_PER_INSTRUCTION: f64 = 30.0;

/// An operand is packed if each element is loaded this often, or else only if it is scattered.
const REUSE_TO_PACK: f64 = 24.0;

/// A column is copied to a row if each element is loaded this often, and it takes up more of the
/// cache than this.
const REUSE_TO_TRANSPOSE: f64 = 64.0;
const COLUMN_CACHE: usize = 256 << 10;

/// What the lanes of a vector run along.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lanes {
    None,
    Axis(Var),
    /// The last variable of each long reduction.
    Reductions,
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub lanes: Lanes,
    /// The number of lanes.
    pub width: usize,
    /// How many vectors lie side by side along the same index.
    pub vectors: usize,
    /// Another axis, and how many of its values share a pass.
    pub rows: Option<(Var, usize)>,
}

impl Choice {
    const SCALAR: Self = Self { lanes: Lanes::None, width: 1, vectors: 1, rows: None };
}

/// A kernel, and what it may do.
pub struct Kernel<'a> {
    pub formula: &'a Formula,
    pub shapes: &'a Shapes,
    /// How often it runs.
    pub runs: f64,
    /// For each operand, how many runs a packed copy of it would serve.
    pub runs_per_pack: Vec<f64>,
    /// The most bytes that a packed copy may take.
    pub largest_pack: usize,
    /// Whether each sum must be taken in index order.
    pub keeps_order: bool,
}

/// A kernel with the addresses of its loads and writes.
pub struct Model<'a> {
    pub kernel: &'a Kernel<'a>,
    graph: Graph,
    addresses: FxHashMap<Node, Node>,
    write_addresses: Vec<Node>,
    /// The variables that [`Lanes::Reductions`] would spread.
    spread: Vec<Var>,
}

/// What one kind of code costs, for the whole kernel.
#[derive(Default)]
struct Cycles {
    arithmetic: f64,
    memory: f64,
}

impl Cycles {
    fn total(&self) -> f64 {
        self.arithmetic.max(self.memory) + 0.2 * self.arithmetic.min(self.memory)
    }
}

impl Kernel<'_> {
    pub fn model(&self) -> Model<'_> {
        let mut graph = self.formula.graph().clone();
        let mut all = self.shapes.addresses(self.formula, &mut graph);
        let write_addresses = all.split_off(self.formula.loads().count());
        let addresses = self.formula.loads().map(|load| load.0).zip(all).collect();
        let spread =
            long_reductions(self.formula).flat_map(|it| it.1.vars.last()).copied().collect();
        Model { kernel: self, graph, addresses, write_addresses, spread }
    }
}

impl Model<'_> {
    pub fn choose(&self, unit: VectorUnit) -> Choice {
        let all = std::iter::once(Choice::SCALAR).chain(self.choices(unit));
        let priced = all.filter_map(|choice| Some((self.price(&choice, unit)?, choice)));
        priced.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Choice::SCALAR, |best| best.1)
    }

    fn choices(&self, unit: VectorUnit) -> Vec<Choice> {
        let Kernel { formula, keeps_order, .. } = *self.kernel;
        let graph = formula.graph();
        let parallel = formula.axes().iter().filter(|axis| axis.role == Role::Parallel);
        let axes: Vec<Var> = parallel.map(|axis| axis.var).filter(|var| var.extent > 1).collect();
        let windows =
            || graph.nodes().filter_map(|node| graph.as_reduction(node)?.window).flatten();
        let is_uniform = |var: &&Var| !windows().any(|end| graph.depends_on(end, **var));
        let mut candidates: Vec<(Lanes, usize)> =
            axes.iter().filter(is_uniform).map(|&var| (Lanes::Axis(var), var.extent)).collect();
        let is_free = |(node, reduction): (Node, &runnel_ein::Reduction)| {
            // Lanes are joined in a type that the processor has, which would skip roundings.
            let is_narrow = graph.ty(node).is_float() && graph.ty(node).bits() < 32;
            let picks = matches!(reduction.reducer.join(), Some(BinaryOp::Min | BinaryOp::Max));
            can_spread(reduction) && (picks || !is_narrow) && reduced_vars(graph, node).is_empty()
        };
        if !keeps_order && long_reductions(formula).all(is_free) {
            candidates.extend(
                self.spread
                    .iter()
                    .map(|var| var.extent)
                    .min()
                    .map(|least| (Lanes::Reductions, least)),
            );
        }

        let mut choices = Vec::new();
        for (lanes, extent) in candidates {
            let width = (unit.bytes / self.widest_element(lanes)).min(1 << extent.ilog2());
            for vectors in VECTORS.into_iter().filter(|vectors| vectors * width <= extent) {
                choices.push(Choice { lanes, width, vectors, rows: None });
                for &axis in axes.iter().rev().filter(|&&axis| lanes != Lanes::Axis(axis)).take(3) {
                    let counts = ROWS.into_iter().filter(|&count| count <= axis.extent);
                    choices.extend(counts.map(|count| Choice {
                        lanes,
                        width,
                        vectors,
                        rows: Some((axis, count)),
                    }));
                }
            }
        }
        choices
    }

    /// The variable on the lanes that a node depends on, if there is one.
    pub fn lane_var(&self, node: Node, choice: &Choice) -> Option<Var> {
        let on_lanes = |var: &&Var| match choice.lanes {
            Lanes::None => false,
            Lanes::Axis(axis) => **var == axis,
            Lanes::Reductions => self.spread.contains(var),
        };
        self.graph.free_vars(node).iter().find(on_lanes).copied()
    }

    /// The size of the widest value on the lanes. Indices are narrowed, so they do not count.
    fn widest_element(&self, lanes: Lanes) -> usize {
        let (graph, choice) = (self.kernel.formula.graph(), Choice { lanes, ..Choice::SCALAR });
        let is_data = |node: &Node| {
            graph.ty(*node) != ElementType::I64 || matches!(graph[*node], Expr::Load(_))
        };
        let on_lanes =
            graph.nodes().filter(is_data).filter(|&node| self.lane_var(node, &choice).is_some());
        on_lanes.map(|node| graph.ty(node).bytes()).fold(4, usize::max)
    }

    /// How often one run reads each element of a copy of what a load reads, and how often all the
    /// runs that the copy serves do. It is `None` if there can be no such copy.
    fn reuse(&self, load: Node) -> Option<[f64; 2]> {
        let (graph, kernel) = (&self.graph, self.kernel);
        let Expr::Load(access) = &graph[load] else { return None };
        let Source::Operand(operand) = access.source else { return None };
        let elements = graph.evaluations(load);
        let source: f64 = kernel.shapes.of(access.source).iter().map(|&size| size as f64).product();
        let is_direct = access.indices.iter().all(|&index| !reads_data(graph, index));
        let fits = elements <= source
            && 2.0 * elements * access.ty.bytes() as f64 <= kernel.largest_pack as f64;
        let uses = points(&kernel.formula.vars()) * points(&reduced_vars(graph, load)) / elements;
        let is_fixed = access.indices.iter().all(|&index| !graph.reads_memory(index));
        let runs = if is_fixed { kernel.runs_per_pack[operand] } else { 1.0 };
        (is_direct && fits).then_some([uses, uses * runs])
    }

    /// Whether a load that serves all the lanes reads a transposed copy of its operand. It does if
    /// its loop would otherwise walk down columns that the cache cannot keep, as in `a.T @ b`.
    pub fn transposes(&self, load: Node, choice: &Choice) -> bool {
        let (graph, in_loop) = (&self.graph, reduced_vars(&self.graph, load));
        let (Lanes::Axis(_), Some((rows, _)), &[inner]) = (choice.lanes, choice.rows, &in_loop[..])
        else {
            return false;
        };
        let address = self.addresses[&load];
        let step = graph.stride(address, inner).unwrap_or(0).unsigned_abs() as usize;
        let step = step.saturating_mul(graph.ty(load).bytes());
        // Rows that lie a multiple of a power of two apart can use only a share of the cache.
        let room = (1 << step.trailing_zeros().min(16)).max(CACHE_LINE);
        self.lane_var(load, choice).is_none()
            && graph.stride(address, rows) == Some(1)
            && step > CACHE_LINE
            && inner.extent.saturating_mul(room) > COLUMN_CACHE
            && self.reuse(load).is_some_and(|[_, reuse]| reuse >= REUSE_TO_TRANSPOSE)
    }

    /// Whether a load of vectors reads a packed copy of its operand.
    pub fn packs(&self, load: Node, choice: &Choice) -> bool {
        let Some(lane) = self.lane_var(load, choice) else { return false };
        let Some([uses, reuse]) = self.reuse(load) else { return false };
        let graph = &self.graph;
        let (elements, in_loop) = (graph.evaluations(load), reduced_vars(graph, load));
        let address = self.addresses[&load];
        if graph.stride(address, lane) == Some(1) {
            // Rows that lie far apart compete for the same sets of the cache.
            let step = in_loop.last().and_then(|&var| graph.stride(address, var)).unwrap_or(0);
            let is_spaced = step.unsigned_abs() as usize > 2 * choice.width * choice.vectors;
            choice.lanes != Lanes::Reductions
                && is_spaced
                && reuse >= REUSE_TO_PACK
                && elements >= 4096.0
        } else {
            reuse >= 4.0 && uses >= 2.0
        }
    }

    /// The estimated cycles, or `None` if the code would be too long.
    fn price(&self, choice: &Choice, unit: VectorUnit) -> Option<f64> {
        let (graph, formula) = (&self.graph, self.kernel.formula);
        let span = (choice.width * choice.vectors) as f64;
        let tile_size = |var: Var| match (choice.lanes, choice.rows) {
            (Lanes::Axis(axis), _) if axis == var => span,
            (_, Some((axis, count))) if axis == var => count as f64,
            _ => 1.0,
        };
        let tiles: f64 =
            formula.vars().iter().map(|&var| (var.extent as f64 / tile_size(var)).ceil()).product();
        let rows = |node| {
            choice.rows.filter(|rows| graph.depends_on(node, rows.0)).map_or(1.0, |it| it.1 as f64)
        };
        let copies =
            |node| rows(node) * self.lane_var(node, choice).map_or(1.0, |_| choice.vectors as f64);
        let passes = |vars: &[Var]| {
            let is_spread =
                |var: &Var| choice.lanes == Lanes::Reductions && self.spread.contains(var);
            let steps = vars.iter().map(|var| match is_spread(var) {
                true => var.extent.div_ceil(choice.width) as f64 / choice.vectors as f64,
                false => var.extent as f64,
            });
            tiles * steps.product::<f64>()
        };

        let (mut inside, mut outside) = (Cycles::default(), Cycles::default());
        let (mut instructions, mut state, mut held, mut steps, mut latency) =
            (0.0, 0.0, 0.0, 0.0f64, 0.0f64);
        let mut longest_body = 0.0;
        for node in formula.graph().nodes() {
            let in_loop = reduced_vars(graph, node);
            let times = passes(&in_loop) * copies(node);
            let cycles = if in_loop.is_empty() { &mut outside } else { &mut inside };
            let width = if graph.ty(node) == ElementType::F64 { 2.0 } else { 1.0 };
            match &graph[node] {
                Expr::Load(load) => {
                    instructions += copies(node);
                    let address = self.addresses[&node];
                    if self.packs(node, choice) {
                        cycles.memory += times * self.vector_load_cycles(node, choice);
                        let amortised = match load.source {
                            Source::Operand(operand) => self.kernel.runs_per_pack[operand],
                            Source::Result(_) => 1.0,
                        };
                        outside.memory += (500.0 + 0.5 * graph.evaluations(node)) / amortised;
                    } else {
                        cycles.memory += times * self.load_cycles(address, node, choice);
                    }
                }
                Expr::Reduce(reduction) => {
                    let is_spread = choice.lanes == Lanes::Reductions
                        && reduction.vars.iter().any(|it| self.spread.contains(it));
                    let sums = copies(node) * if is_spread { choice.vectors as f64 } else { 1.0 };
                    let step = graph.cost(node) / width / reduction.terms().max(1) as f64;
                    let iterations = passes(&[&in_loop, &reduction.vars[..]].concat());
                    inside.arithmetic += 0.5 * iterations * sums * step;
                    outside.arithmetic +=
                        if is_spread { times * (choice.vectors as f64 + 8.0) } else { 0.0 };
                    // What only the rare path of a top-k touches may as well be in memory.
                    let parts = if let Reducer::TopK(_) = reduction.reducer {
                        6
                    } else {
                        reduction.parts()
                    };
                    state += sums * parts as f64;
                    instructions += sums * (step + 3.0 * reduction.parts() as f64);
                    steps = steps.max(iterations);
                    latency = latency.max(iterations * LATENCY * step.min(2.0));
                }
                Expr::FloorDiv(..) | Expr::Modulo(..) => {}
                _ => {
                    let count = graph.cost(node) / width;
                    cycles.arithmetic += 0.5 * times * count;
                    instructions += copies(node) * count;
                    longest_body += if in_loop.is_empty() { 0.0 } else { count };
                }
            }
            let hoisted = graph[node].operands().into_iter().filter(|&operand| {
                reduced_vars(graph, operand).is_empty() && self.lane_var(operand, choice).is_some()
            });
            let is_value = !matches!(graph[node], Expr::Load(_) | Expr::Affine(_));
            held += if in_loop.is_empty() || !is_value { 0.0 } else { hoisted.map(copies).sum() };
        }
        for &address in &self.write_addresses {
            let count = choice.rows.map_or(1.0, |rows| rows.1 as f64)
                * if let Lanes::Axis(_) = choice.lanes { choice.vectors as f64 } else { 1.0 };
            let each = match choice.lanes {
                Lanes::Axis(axis) if graph.stride(address, axis).is_none_or(|it| it.abs() != 1) => {
                    4.0 * choice.width as f64
                }
                _ => 1.0,
            };
            outside.memory += tiles * count * each;
            instructions += count;
        }

        let temporaries = choice.vectors.min(4) as f64 + 1.0 + (longest_body / 3.0f64).min(8.0);
        let spare = unit.registers as f64 - temporaries;
        inside.memory += steps
            * (1.0
                + 2.0 * (state - spare).max(0.0)
                + 0.5 * (held - (spare - state).max(0.0)).max(0.0));
        // Each row is another stream for the prefetcher to follow.
        let streams = 1.0 + 0.02 * choice.rows.map_or(0.0, |rows| rows.1 as f64);
        let cycles = inside.total().max(latency) + streams * outside.total() + tiles;
        let is_unrolled = choice.vectors > 1 || choice.rows.is_some();
        (!is_unrolled || instructions <= MOST_INSTRUCTIONS)
            .then_some(cycles * self.kernel.runs + CYCLES_PER_INSTRUCTION * instructions)
    }

    /// The cycles for a vector of consecutive elements, which is slower if one run of its loop
    /// reads more than the first cache holds.
    fn vector_load_cycles(&self, load: Node, choice: &Choice) -> f64 {
        let across =
            if choice.lanes == Lanes::Reductions { 1 } else { choice.width * choice.vectors };
        let bytes = points(&reduced_vars(&self.graph, load))
            * (across * self.graph.ty(load).bytes()) as f64;
        if bytes > FIRST_CACHE { 1.8 } else { 1.0 }
    }

    /// The cycles for one load, straight from its tensor.
    fn load_cycles(&self, address: Node, load: Node, choice: &Choice) -> f64 {
        let Some(lane) = self.lane_var(load, choice) else { return 0.5 };
        let width = choice.width as f64;
        let is_transposed = choice.rows.is_some_and(|(axis, count)| {
            count == choice.width && self.graph.stride(address, axis) == Some(1)
        });
        match self.graph.stride(address, lane).map(i64::unsigned_abs) {
            Some(0 | 1) => {
                // The prefetcher follows runs of memory, and each jump ends one.
                let step = reduced_vars(&self.graph, load)
                    .last()
                    .and_then(|&var| self.graph.stride(address, var));
                let jumps = step.is_some_and(|step| step.unsigned_abs() > 256)
                    && choice.lanes != Lanes::Reductions;
                let has_row =
                    |(axis, count)| count > MOST_STREAMS && self.graph.depends_on(load, axis);
                let crowding = if choice.rows.is_some_and(has_row) { 1.5 } else { 1.0 };
                crowding * self.vector_load_cycles(load, choice)
                    + if jumps { 4.0 / choice.vectors as f64 } else { 0.0 }
            }
            Some(stride) if stride <= choice.width as u64 => 1.0 + (stride as f64).log2(),
            Some(_) if is_transposed => 1.0 + width.log2(),
            _ => 2.5 * width,
        }
    }
}

/// Whether an index depends on a tensor's elements, other than on a scalar such as a counter.
fn reads_data(graph: &Graph, index: Node) -> bool {
    graph.reads_memory(index)
        && graph.reachable([index]).into_iter().any(|node| {
            matches!(&graph[node], Expr::Load(load) if !load.indices.is_empty() || graph.reads_result(node))
        })
}
