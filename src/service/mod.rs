//! A typed request to a typed reply. Every transport reaches the engine through here.

mod dispatch;
mod notifications;
mod published;
mod receipts;
mod reply;
mod request;
mod size;
mod subscription;

pub use dispatch::Dispatcher;
pub use notifications::{Notification, Notifications};
pub use published::Published;
pub use receipts::{Delivery, Receipts};
pub use reply::Reply;
pub use request::{Comparison, Operation, Question, Request, Scope, page_limit};
pub use subscription::Subscription;
