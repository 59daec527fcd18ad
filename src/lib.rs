//! Exact, incremental Bayesian beliefs for sensor and measurement streams.
//!
//! Each event updates the Beta and Dirichlet counts of a Bayesian network, and only the
//! λ and π messages that it affects. This is the library behind the `beliefd` command.
//!
//! # Embedding the engine
//!
//! ```
//! use beliefd::engine::{Engine, Evidence, Report};
//!
//! let network = beliefd::formats::parse(
//!     r#"
//!     watch = ["occupied"]
//!
//!     [nodes.occupied]
//!     states = ["yes", "no"]
//!     counts = [1, 9]
//!     label  = true
//!
//!     [nodes.light]
//!     parents   = ["occupied"]
//!     edges     = [100]
//!     table.yes = [0.1, 0.9]
//!     table.no  = [0.8, 0.2]
//!     "#,
//! )?;
//!
//! // Names are resolved once. After that the engine sees only indices.
//! let (occupied, light) = (network.id("occupied").unwrap(), network.id("light").unwrap());
//! let yes = network[occupied].domain.state("yes").unwrap();
//! let bright = network[light].domain.read_number(426.0).unwrap();
//! let mut engine = Engine::new(network);
//!
//! // Both buffers can be cleared and reused, so that an event allocates nothing.
//! let (mut evidence, mut report) = (Evidence::default(), Report::default());
//! let event = evidence.state(light, bright).state(occupied, yes).finish();
//! let update = engine.apply(None, evidence.event(event), &mut report)?;
//!
//! // The label does not enter the belief: 0.1 × 0.9 against 0.9 × 0.2.
//! let (_, belief) = report.beliefs(update.beliefs).next().unwrap();
//! assert!((belief[yes] - 1.0 / 3.0).abs() < 1e-15);
//!
//! // It does enter the counts: Beta(1, 9) has become Beta(2, 9).
//! let (_, _, row) = report.estimates(update.estimates, engine.network()).next().unwrap();
//! assert_eq!(row.counts().collect::<Vec<_>>(), [2.0, 9.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The engine reads no clock. With a model that has a duration, give each event its
//! [`time`](engine::Event::time), or call [`set_time`](engine::Engine::set_time).
//!
//! To speak JSON lines without a process in between, use [`wire::Service::answer`]. With
//! `default-features = false`, the crate is only this library, and has no clap, tokio or redb.
//!
//! # Modules
//!
//! The first three are the core, which has no I/O, clock, async or JSON.
//!
//! | Module | Job |
//! |---|---|
//! | [`posterior`] | Beta, Dirichlet and normal rows: mean, mode, MLE and intervals |
//! | [`network`] | The validated model |
//! | [`engine`] | Event in, update or rejection out |
//! | [`formats`] | Model files |
//! | [`wire`] | JSON lines and tables |

// Much of what is private here has only an optional feature to call it.
#![cfg_attr(not(feature = "default"), allow(dead_code, unused_imports))]

pub mod engine;
pub mod formats;
pub mod network;
pub mod posterior;
pub mod wire;

mod clock;
mod hash;
mod input;
mod propagate;
mod section;
mod service;
mod text;

#[cfg(feature = "daemon")]
mod cli;
#[cfg(feature = "nats")]
mod cluster;
#[cfg(any(feature = "daemon", fuzzing))]
mod codec;
#[cfg(feature = "daemon")]
mod daemon;
#[cfg(feature = "daemon")]
mod fit;

#[cfg(feature = "daemon")]
mod store;

#[cfg(fuzzing)]
pub mod fuzzing;

#[cfg(feature = "daemon")]
#[doc(hidden)]
pub use cli::main;
