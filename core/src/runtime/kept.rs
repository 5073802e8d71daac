//! Results that depend on constant inputs alone, which one run computes and later ones only read.

use std::sync::{Arc, Mutex};

use super::parallel::lock;
use super::scratch::Block;

/// Those of the last arguments.
#[derive(Default)]
pub struct Store(Mutex<Option<Arc<Kept>>>);

/// The results for one set of sizes and parameters.
pub struct Kept {
    key: Vec<u64>,
    /// By the number of their name.
    blocks: Mutex<Vec<(u32, Block)>>,
}

/// What one run does with them.
#[derive(Clone, Copy)]
pub struct Keeping<'a> {
    kept: &'a Kept,
    pub is_computed: bool,
}

impl Store {
    /// Calls `run` with the results for `key`. Unless an earlier run has finished those, they are its own to compute.
    pub fn with<E>(&self, key: Vec<u64>, run: impl FnOnce(Keeping) -> Result<(), E>) -> Result<(), E> {
        let earlier = lock(&self.0).clone();
        if let Some(kept) = earlier.filter(|kept| kept.key == key) {
            return run(Keeping { kept: &kept, is_computed: true });
        }
        let kept = Kept { key, blocks: Mutex::default() };
        run(Keeping { kept: &kept, is_computed: false }).map(|()| *lock(&self.0) = Some(kept.into()))
    }
}

impl Keeping<'_> {
    /// The same memory in each run.
    pub fn block(self, name: u32, bytes: usize) -> Option<*mut u8> {
        let mut blocks = lock(&self.kept.blocks);
        if let Some((_, block)) = blocks.iter().find(|(known, _)| *known == name) {
            return Some(block.start());
        }
        Some(blocks.push_mut((name, Block::new(bytes)?)).1.start())
    }
}
