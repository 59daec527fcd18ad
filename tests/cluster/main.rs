//! Workers on real NATS servers. `.ci/fetch-nats-server` gets one, or it may be on the path.

mod failover;
mod fleet;
mod limits;
mod models;
mod nats;
mod outages;
mod rules;
#[allow(dead_code)]
#[path = "../suite/support/mod.rs"]
mod support;
mod upgrade;

use support::programs;
