//! Questions. They see a key at its present or at a past time, and change nothing that time and
//! pending replays would not.

mod beliefs;
mod explain;
mod export;
mod fleet;
mod history;
mod mpe;
mod next;
mod predict;
mod trace;

pub use beliefs::{Question, answer_question};
pub use explain::{Explanation, explain_node};
pub use export::export_counts;
pub use fleet::{
    Among, Arm, KeyPage, Survey, list_keys, list_rates, list_standing_alerts, survey_next_key,
};
pub use history::{HistoryPage, HistoryRow, HistoryValue, Period, list_history};
pub use mpe::{Mpe, find_mpe};
pub use next::rank_readings;
pub use predict::MASSES;
pub use trace::{Standing, Trace, trace_key};
