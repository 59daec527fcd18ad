//! When the engine was running, so that counting by time credits no long outage.

use crate::network::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Listening {
    /// When it was last running, to within an hour. It is only kept under `count_per`.
    pub until: Nanos,
    /// When it last started after more than a day.
    pub resumed: Nanos,
}
