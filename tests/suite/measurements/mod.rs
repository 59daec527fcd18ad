//! Derived inputs, normal nodes, `seen`, and the alerts that need no labels.

mod derived;
mod normal;
mod oracle;
mod unlabelled;
