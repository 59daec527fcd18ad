//! The database's tables and settings.

use std::path::Path;

use anyhow::{Context, Result};
use redb::{ConcurrencyMode, TableDefinition};

pub const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
pub const NODES: TableDefinition<u64, &str> = TableDefinition::new("nodes");
pub const JOURNAL: TableDefinition<u64, &[u8]> = TableDefinition::new("journal");

pub fn builder() -> redb::Builder {
    // The journal is read once, so a cache would only hold memory.
    const CACHE_BYTES: usize = 4 << 20;
    let mut builder = redb::Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder
}

pub fn writing<T>(directory: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().with_context(|| format!("cannot write the state in {}", directory.display()))
}
