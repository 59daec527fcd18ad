//! A map for the few rows that one key has used, out of a network that may have millions.

use foldhash::HashMap;

/// Up to this many items are kept sorted, and need no memory for a hash index.
const MAX_SORTED_ITEMS: usize = 16;

/// An item that holds its own id, which packs more tightly than a pair.
pub trait Item {
    fn id(&self) -> u64;

    /// The index that `id` would have if the ids ran on from `first_id` with no gap.
    fn guess_index(first_id: u64, id: u64) -> usize;
}

/// Items in no particular order.
#[derive(Clone, Debug)]
pub struct SparseMap<T> {
    items: Vec<T>,
    /// Boxed, since most keys have none and there are millions of keys.
    indices: Option<Box<HashMap<u64, u32>>>,
}

impl<T: Item> Default for SparseMap<T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<T: Item> SparseMap<T> {
    pub const EMPTY: Self = Self { items: Vec::new(), indices: None };

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The index of an item, or else where it would be inserted.
    #[inline]
    fn find_index(&self, id: u64) -> Result<usize, usize> {
        let Some(first) = self.items.first() else { return Err(0) };
        let guess = T::guess_index(first.id(), id);
        if self.items.get(guess).is_some_and(|item| item.id() == id) {
            return Ok(guess);
        }
        match &self.indices {
            None => self.items.binary_search_by_key(&id, T::id),
            Some(indices) => indices.get(&id).map(|&index| index as usize).ok_or(self.items.len()),
        }
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&T> {
        self.find_index(id).ok().map(|index| &self.items[index])
    }

    #[inline]
    pub fn get_or_insert(&mut self, id: u64, create: impl FnOnce() -> T) -> &mut T {
        let index = self.find_index(id).unwrap_or_else(|index| self.insert(index, create()));
        &mut self.items[index]
    }

    fn insert(&mut self, index: usize, item: T) -> usize {
        let count = self.items.len();
        if count == self.items.capacity() {
            // Doubling would leave a quarter of a fleet's memory unused.
            self.items.reserve_exact(2 + count / 4);
        }
        self.items.insert(index, item);
        if count >= MAX_SORTED_ITEMS {
            let indices = self.indices.get_or_insert_default();
            let indexed_count = indices.len();
            indices
                .extend(self.items[indexed_count..].iter().map(T::id).zip(indexed_count as u32..));
        }
        index
    }
}
