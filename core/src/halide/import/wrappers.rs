//! Reads the wrappers and clones that `in` and `clone_in` made, as the directives that make them.

use std::collections::VecDeque;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::expr::tag;
use super::flat::Table;
use super::{ImportError, Reader, Result};
use crate::ir::Name;
use crate::schedule::{Chain, Directive};

struct Wrapper {
    wrapped: Name,
    name: Name,
    /// Empty for all.
    consumers: Vec<Name>,
    is_clone: bool,
}

/// The name of what `func`'s pure definition copies unchanged, if that is all it does.
pub fn copied_by<'a>(func: Table<'a>) -> Result<Option<&'a str>> {
    let mut copied = None;
    for (element, (tag, call)) in (0..).zip(func.table(7)?.unions(3)?) {
        if tag != tag::CALL || call.number::<i32>(5)? != element {
            return Ok(None);
        }
        let variable =
            |(tag, table): (u8, Table<'a>)| if tag == tag::VARIABLE { table.text(0) } else { Ok("") };
        let coordinates = call.unions(1)?.into_iter().map(variable).collect::<Result<Vec<_>>>()?;
        let callee = call.text(0)?;
        if coordinates != func.texts(5)? || *copied.get_or_insert(callee) != callee {
            return Ok(None);
        }
    }
    Ok(copied)
}

impl Reader {
    /// One chain per wrapper, each after those that it mentions. Their names join `live`, the Funcs
    /// and inputs in use.
    pub(super) fn wrappers(&self, funcs: &[Table], live: &mut FxHashSet<Name>) -> Result<Vec<Chain>> {
        let copies = self.input_funcs.iter().map(|(func, &input)| (input, self.funcs[func]));
        let mut pending: VecDeque<Wrapper> = copies
            .filter(|(input, name)| input != name)
            .map(|(wrapped, name)| Wrapper { wrapped, name, consumers: Vec::new(), is_clone: false })
            .collect();
        for (&func, &wrapped) in funcs.iter().zip(self.funcs.values()) {
            pending.extend(self.wrappers_of(func, wrapped, funcs)?);
        }
        let mut unmade: FxHashSet<Name> = pending.iter().map(|wrapper| wrapper.name).collect();
        let (mut chains, mut put_off) = (Vec::new(), 0);
        while let Some(mut wrapper) = pending.pop_front() {
            if wrapper.consumers.iter().chain([&wrapper.wrapped]).any(|name| unmade.contains(name)) {
                put_off += 1;
                if put_off > pending.len() {
                    return Err(ImportError::damaged("some wrappers wrap each other"));
                }
                pending.push_back(wrapper);
                continue;
            }
            put_off = 0;
            unmade.remove(&wrapper.name);
            let is_for_all = wrapper.consumers.is_empty();
            wrapper.consumers.retain(|consumer| live.contains(consumer));
            if live.contains(&wrapper.wrapped) && (is_for_all || !wrapper.consumers.is_empty()) {
                live.insert(wrapper.name);
                chains.push(wrapper.chain());
            }
        }
        Ok(chains)
    }

    fn wrappers_of(&self, func: Table, wrapped: Name, funcs: &[Table]) -> Result<Vec<Wrapper>> {
        let mut by_index: IndexMap<usize, Vec<Name>> = IndexMap::new();
        for reference in func.table(6)?.tables(6)? {
            let index =
                usize::try_from(reference.number::<i32>(1)?).ok().filter(|&index| index < funcs.len());
            let index = index.ok_or_else(|| ImportError::damaged("a wrapper is missing"))?;
            match reference.text(0)? {
                "" => drop(by_index.entry(index).or_default()),
                // The consumer may belong to another pipeline.
                consumer => {
                    if let Some(consumer) = self.func_named(consumer) {
                        by_index.entry(index).or_default().push(consumer);
                    }
                }
            }
        }
        let mut wrappers: Vec<Wrapper> = Vec::new();
        for (index, consumers) in by_index {
            let is_clone =
                copied_by(funcs[index])? != Some(func.text(0)?) && self.parts.input(wrapped).is_none();
            wrappers.push(Wrapper { wrapped, name: self.funcs[index], consumers, is_clone });
        }
        // A wrapper for all leaves alone the consumers that have their own.
        wrappers.sort_by_key(|wrapper| wrapper.consumers.is_empty());
        Ok(wrappers)
    }
}

impl Wrapper {
    fn chain(self) -> Chain {
        let Wrapper { wrapped, name, consumers, is_clone } = self;
        let directive =
            if is_clone { Directive::CloneIn { consumers, name } } else { Directive::In { consumers, name } };
        Chain { func: wrapped, directives: vec![directive] }
    }
}
