//! Unix and TCP sockets: the server's side and the client's.

mod address;
mod client;
mod connection;
mod listener;
mod session;
mod token;

pub use address::Address;
pub use client::Client;
pub use connection::Connection;
use connection::{Input, Output};
pub use listener::Listener;
#[cfg(feature = "http")]
pub(super) use session::close;
pub(super) use session::{refuse, serve_client};
pub use token::Token;
