//! Tests through the public interfaces: the library and the real binary.

mod alerts;
mod allocation;
mod bad_lines;
mod bad_models;
#[cfg(feature = "mqtt")]
mod brokers;
mod check;
mod counted_once;
mod crashes;
#[cfg(all(feature = "http", target_os = "linux"))]
mod crowds;
mod damage;
mod deep;
mod edits;
mod embedding;
mod enumeration;
mod examples;
mod files;
mod fit;
mod formats;
mod fuzz;
mod history;
#[cfg(feature = "http")]
mod http;
mod init;
mod keys;
mod manners;
mod measurements;
mod messages;
mod mistakes;
#[cfg(feature = "mqtt")]
mod mqtt;
mod networks;
mod numerics;
#[cfg(feature = "page")]
mod page;
mod pipe;
mod protocol;
mod rates;
mod shipping;
mod soak;
mod sockets;
mod sources;
mod state;
mod stored_formats;
mod subscribers;
mod support;
mod time;
mod webhook;
