//! Property tests of the guarantee that results do not depend on arrival order.
//!
//! A [`scenario`] is a random [`model`] with a random [`stream`] of events and corrections, in
//! arrival order. The [`event_log`] reduces that stream to the corrected events in timestamp order,
//! and the [`oracle`] computes the expected results from those. [`properties`] has the tests for
//! each [`feature`], and [`variants`] those for retention, live engines and restarts.

mod check;
mod event_log;
mod feature;
mod model;
mod oracle;
mod properties;
mod scenario;
mod stream;
mod variants;
