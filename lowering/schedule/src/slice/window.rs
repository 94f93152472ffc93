//! The part of a long block in which sweeps are being looked for.
//!
//! Finding one sweep takes several passes over the statements. With only those nearby in view, the
//! time for all of a block's sweeps is in proportion to its length.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::program::{Block, Id, Statement};

/// A sweep can take in at least this many statements after the one that it starts from.
const REACH: usize = 128;

/// A block in three parts: what is done, what is in view, and what is still to come.
pub struct Window {
    done: Block,
    /// Its results are those of its values that the rest of the block needs.
    pub view: Block,
    rest: VecDeque<Statement>,
    /// How often the rest of the block, with its results, uses each value.
    later_uses: FxHashMap<Id, usize>,
}

impl Window {
    /// Starts at the first statement.
    pub fn new(mut block: Block) -> Self {
        let rest = VecDeque::from(std::mem::take(&mut block.statements));
        let mut later_uses = FxHashMap::default();
        for id in rest.iter().flat_map(Statement::uses).chain(block.results.iter().copied()) {
            *later_uses.entry(id).or_default() += 1;
        }
        let mut window = Self { done: block, view: Block::default(), rest, later_uses };
        window.resize(2 * REACH);
        window
    }

    /// Moves the view if there is too little of it after position `at`, or too much on either side,
    /// and then returns the new position. Of the statements before that, those that are `pending`
    /// stay in view. The others are done, and must not depend on them.
    pub fn focus(&mut self, at: usize, pending: impl Fn(&Statement) -> bool) -> Option<usize> {
        let kept = self.view.statements[..at].iter().filter(|it| pending(it)).count();
        // A sweep may have to repeat all that is pending, so it should get far enough to pay.
        let (reach, ahead) = (REACH.max(4 * kept), self.view.statements.len() - at);
        let is_short = ahead < reach && !self.rest.is_empty();
        if !is_short && ahead <= 4 * reach && at - kept <= 4 * REACH {
            return None;
        }
        self.done.statements.extend(self.view.statements.extract_if(..at, |it| !pending(it)));
        self.resize(kept + 2 * reach);
        Some(kept)
    }

    /// The whole block again.
    pub fn close(self) -> Block {
        let Self { done: mut block, view, rest, .. } = self;
        block.statements.extend(view.statements.into_iter().chain(rest));
        block.remove_dead();
        block
    }

    fn resize(&mut self, length: usize) {
        let statements = &mut self.view.statements;
        for statement in statements.drain(length.min(statements.len())..).rev() {
            statement
                .uses()
                .into_iter()
                .for_each(|id| *self.later_uses.entry(id).or_default() += 1);
            self.rest.push_front(statement);
        }
        for statement in self.rest.drain(..self.rest.len().min(length - statements.len())) {
            statement
                .uses()
                .into_iter()
                .for_each(|id| *self.later_uses.entry(id).or_default() -= 1);
            statements.push(statement);
        }
        let outputs = statements.iter().flat_map(|statement| &statement.outputs);
        let is_needed = |id: &&Id| self.later_uses.get(id).is_some_and(|&uses| uses > 0);
        self.view.results = outputs.filter(is_needed).copied().collect();
    }
}
