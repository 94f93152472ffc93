//! Regions, and the ops that have them.

use runnel_core::{Operation, Region, Type, Value, ValueMap};
use runnel_stablehlo::StableHlo;
use runnel_tensor::{ElementType, Scalar, TensorType};

use super::{Emitter, Term, index_type, types, values};

impl Emitter {
    /// The region that runs `ops` and returns `returned`, without the ops that it does not need.
    pub fn close(&self, arguments: &[Value], ops: Vec<Operation>, returned: &[Value]) -> Region {
        let mut region = Region::new(arguments, ops);
        region.ops.push(Operation::new(StableHlo::Return, returned, [], &self.location()));
        region.remove_dead_ops();
        region
    }

    pub fn region<'e>(
        &'e self,
        parameters: &[Type],
        body: impl FnOnce(&[Term<'e>]) -> Vec<Term<'e>>,
    ) -> Region {
        let arguments: Vec<_> = parameters.iter().map(|ty| self.fresh(ty.clone())).collect();
        let (ops, returned) = self.collect(|| body(&arguments));
        self.close(&values(&arguments), ops, &values(&returned))
    }

    /// A region of two scalars.
    pub fn combiner<'e>(
        &'e self,
        element: ElementType,
        combine: impl FnOnce(Term<'e>, Term<'e>) -> Term<'e>,
    ) -> Region {
        self.region(&vec![Type::tensor(element, []); 2], |pair| vec![combine(pair[0], pair[1])])
    }

    pub fn adder(&self, element: ElementType) -> Region {
        self.combiner(element, |x, y| x + y)
    }

    pub fn copy_region(&self, region: &Region) -> Region {
        region.clone_fresh(&mut self.module_mut(), &mut ValueMap::new())
    }

    /// Emits copies of `ops`. `map` renames their uses, and gains what they define.
    pub fn copy<'a>(&self, ops: impl IntoIterator<Item = &'a Operation>, map: &mut ValueMap) {
        self.extend(ops.into_iter().map(|op| op.clone_fresh(&mut self.module_mut(), map)));
    }

    /// Emits a copy of a region's ops on `arguments`, and gives what they return.
    pub fn inline(&self, region: &Region, arguments: &[Term<'_>]) -> Vec<Term<'_>> {
        let (ops, returned) = region.instantiate(&mut self.module_mut(), &values(arguments));
        self.extend(ops);
        self.terms(&returned)
    }

    /// Applies a region on scalars to each element of tensors of one shape.
    pub fn apply<'e>(&'e self, region: &Region, inputs: &[Term<'e>]) -> Vec<Term<'e>> {
        let parameters = self.terms(&region.arguments);
        let inputs: Vec<_> =
            inputs.iter().zip(&parameters).map(|(x, &to)| x.convert_like(to)).collect();
        let shape = inputs[0].shape();
        let result = |(index, returned): (usize, Term<'_>)| {
            let body = self.region(&types(&parameters), |x| vec![self.inline(region, x)[index]]);
            (self.op(StableHlo::Map, &inputs).with("dimensions", Vec::from_iter(0..shape.len())))
                .region(body)
                .gives(TensorType::new(returned.element(), shape.clone()))
        };
        self.terms(region.returned()).into_iter().enumerate().map(result).collect()
    }

    /// A loop of `count` turns. `turn` gets the number of the turn and the state, and gives the
    /// next state.
    pub fn repeat<'e>(
        &'e self,
        count: usize,
        initial: &[Term<'e>],
        turn: impl FnOnce(Term<'e>, &[Term<'e>]) -> Vec<Term<'e>>,
    ) -> Vec<Term<'e>> {
        let first = self.splat(Scalar::zero(index_type(count)), &[]);
        let initial = [&[first], initial].concat();
        let state = types(&initial);
        let condition =
            self.region(&state, |x| vec![x[0].below(x[0].filled_with_integer(count as i128))]);
        let body = self.region(&state, |x| [vec![x[0] + 1.0], turn(x[0], &x[1..])].concat());
        let op = self.op(StableHlo::While, &initial).region(condition).region(body);
        op.gives_all(state).split_off(1)
    }
}
