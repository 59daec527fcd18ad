//! What is computed from a key's state and cached: its tables, its messages and its deadlines.
//! All of it can be dropped at any time.

mod cache;
mod coverage;
mod expiries;
mod hints;
mod workspace;

pub use cache::WorkspaceCache;
pub use hints::ConflictHints;
pub use workspace::{Workspace, get_inference_data};
