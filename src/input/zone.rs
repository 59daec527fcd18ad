//! Giving the engine the time zone of its model, which it cannot look up itself.

use super::time::zone;
use crate::engine::{Engine, Invalidated};
use crate::network::Network;
use crate::text::Name;

/// Sets the zone of `hour()` and `weekday()`. A model with neither gets it too, since `add_node` can
/// bring an expression that replays the history in it.
pub fn set_engine_zone(engine: &mut Engine) {
    if let Ok(zone) = zone(&engine.network().input) {
        engine.set_zone(zone);
    }
}

/// [`Engine::reload`], with the history replayed in the zone of the new model.
pub fn reload_engine(
    engine: &mut Engine,
    network: Network,
    reset: &[Name],
) -> Result<(), Invalidated> {
    match zone(&network.input) {
        Ok(zone) => engine.reload_in_zone(network, zone, reset),
        Err(_) => engine.reload(network, reset),
    }
}
