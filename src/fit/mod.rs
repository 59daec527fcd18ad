//! Fitting a model to data (`init`), backtesting it (`score`), and drawing data from it (`simulate`).
//!
//! A [`Sample`] of the rows gives their [`Layout`]. The real reader then fills a bounded [`Log`], on
//! which a [`Draft`] is chosen. Its counts come from running all rows through the real engine, and so
//! does a [`Score`].

mod alert_tally;
mod backtest;
mod bins;
mod cases;
mod column;
mod draft;
mod entities;
mod features;
mod html;
mod labelled;
mod layout;
mod log;
mod measurements;
mod predictions;
mod sample;
mod score;
mod search;
mod simulate;
mod summary;
mod tables;
mod unlabelled;

pub use column::Guesses;
pub use draft::Draft;
pub use entities::Entities;
pub use layout::Layout;
pub use log::Log;
pub use sample::{Sample, row_as_json};
pub use score::{Score, Weighing};
pub use simulate::{Simulation, Simulator};
pub use summary::{Origin, Summary};
pub use unlabelled::Surprises;
