//! The parameters of the entry function, and the assignment of inputs to them.

use runnel::Module;
use runnel::ir::{Function, Type, did_you_mean};
use rustc_hash::FxHashMap;

use super::given::Given;

/// The parameters, with tuples flattened and tokens dropped.
pub struct Parameters<'a> {
    function: &'a str,
    list: Vec<(Option<&'a str>, Type)>,
    /// The first parameter of each name.
    names: FxHashMap<&'a str, usize>,
    /// For the last words of each name, its parameter, unless several end so.
    endings: FxHashMap<Vec<&'a str>, Option<usize>>,
}

/// The words of a name: `params['layer'].w` and `params/layer/w` have the same.
fn words(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()).collect()
}

impl<'a> Parameters<'a> {
    pub fn of(module: &'a Module, function: Function<'a>) -> Self {
        let mut list: Vec<(Option<&'a str>, Type)> = Vec::new();
        for (index, ty) in function.signature().inputs.iter().enumerate() {
            let leaves = runnel_backend::flatten(std::slice::from_ref(ty));
            let argument = function.body().arguments.get(index).filter(|_| leaves.len() == 1);
            let name = argument.and_then(|&argument| module.ir().value_name(argument));
            list.extend(leaves.into_iter().map(|leaf| (name, leaf)));
        }
        let (mut names, mut endings) = (FxHashMap::default(), FxHashMap::default());
        for (index, name) in list.iter().enumerate().filter_map(|(index, it)| Some((index, it.0?)))
        {
            names.entry(name).or_insert(index);
            let words = words(name);
            for ending in (0..words.len()).map(|start| words[start..].to_vec()) {
                endings.entry(ending).and_modify(|only| *only = None).or_insert(Some(index));
            }
        }
        Self { function: function.name(), list, names, endings }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn ty(&self, index: usize) -> &Type {
        &self.list[index].1
    }

    /// The parameter called `name`, or `argN`, or the only one whose name ends so.
    pub fn find(&self, name: &str) -> Option<usize> {
        let numbered = || name.strip_prefix("arg")?.parse().ok().filter(|&it| it < self.len());
        self.names.get(name).copied().or_else(|| *self.endings.get(&words(name))?).or_else(numbered)
    }

    /// Says that no parameter is called `name`.
    pub fn unknown(&self, name: &str) -> String {
        let mut hint = did_you_mean(name, self.list.iter().filter_map(|(name, _)| *name));
        if hint.is_empty() {
            hint = format!("; it takes {}", self.listed());
        }
        format!("@{} has no one argument called '{name}'{hint}", self.function)
    }

    /// Says what a parameter is.
    pub fn describe(&self, index: usize) -> String {
        let (name, ty) = &self.list[index];
        let name = name.map_or_else(String::new, |name| format!(" ({name})"));
        format!("input {index}{name} of @{} is a {ty}", self.function)
    }

    fn name(&self, index: usize) -> String {
        self.list[index].0.map_or_else(|| format!("arg{index}"), String::from)
    }

    fn listed(&self) -> String {
        let each = (0..self.len()).map(|index| format!("{}: {}", self.name(index), self.ty(index)));
        let plural = if self.len() == 1 { "" } else { "s" };
        format!("{} input{plural} ({})", self.len(), each.collect::<Vec<_>>().join(", "))
    }

    /// The input of each parameter, for one process or for each in turn. Those with a name take
    /// their places first, and the rest fill the gaps in order.
    pub fn assign(
        &self,
        mut given: Vec<Given>,
        processes: usize,
        random: bool,
    ) -> Result<Vec<Option<Given>>, String> {
        let (expected, count) = (self.len(), given.len());
        let miscount = |hint: &str| {
            format!("@{} takes {}, but was given {count}; {hint}", self.function, self.listed())
        };
        if count > expected && count != expected.saturating_mul(processes) {
            return Err(miscount(match processes {
                1 => {
                    "JAX drops the arguments that a function does not use, unless it is \
                      exported with jax.jit(f, keep_unused=True)"
                }
                _ => {
                    "give them once, or once for each process (JAX drops unused arguments, \
                      unless keep_unused=True)"
                }
            }));
        }
        let mut places: Vec<Option<Given>> = (0..count.max(expected)).map(|_| None).collect();
        given.sort_by_key(|input| input.parameter.is_none());
        for input in given {
            let (first, step) = input.parameter.map_or((0, 1), |index| (index, expected));
            let free = places.iter_mut().skip(first).step_by(step).find(|place| place.is_none());
            let twice = || format!("{} gives {} a second time", input.label, self.name(first));
            let free = free.ok_or_else(twice)?;
            *free = Some(input);
        }
        match places.iter().position(Option::is_none).filter(|_| !random) {
            Some(index) => {
                Err(miscount(&format!("add --input for {}, or --random-inputs", self.name(index))))
            }
            None => Ok(places),
        }
    }
}
