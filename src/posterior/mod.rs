//! Beta and Dirichlet posteriors over one row of a probability table.
//!
//! A row's prior is a vector of pseudo-counts, and its data is a vector of observed counts. The two
//! are kept apart, so that a prior can change under the data and the data alone gives the MLE. The
//! posterior is Dirichlet(prior + data), which for two states is a Beta.

pub(crate) mod change;
mod compare;
mod noise;
pub(crate) mod normal;
pub(crate) mod partition;
pub(crate) mod pool;
mod quantile;
mod row;
mod verdict;

pub use change::RateChange;
pub use compare::{highest, losses};
pub use noise::log_likelihoods;
pub use normal::{NormalRow, Student};
pub use quantile::{beta_cdf, beta_quantile};
pub use row::Row;
pub use verdict::verdict;
