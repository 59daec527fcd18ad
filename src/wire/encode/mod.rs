//! From replies to JSON lines, and from those to text for people.

mod alerts;
mod digits;
mod filter;
mod history;
mod json;
mod normal;
mod notification;
mod readable;
mod renderer;
mod reply;
mod time;

pub use digits::Precision;
pub use filter::{Emit, EmitFilter};
pub use json::Word;
pub use notification::notifications;
pub use readable::readable;
pub use renderer::Renderer;
