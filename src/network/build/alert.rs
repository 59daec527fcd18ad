//! Checking an alert.

use crate::network::duration::nanos;
use crate::network::{Alert, AlertSpec, Fault, Network, Subject};
use crate::text::{Name, nearest};

/// Those of Home Assistant's binary sensors. It drops an entity that has any other.
const DEVICE_CLASSES: &str = "battery, battery_charging, carbon_monoxide, cold, connectivity, door, garage_door, gas, heat, \
    light, lock, moisture, motion, moving, occupancy, opening, plug, power, presence, problem, running, safety, \
    smoke, sound, tamper, update, vibration, window, none";

fn wrong(key: &str, message: &str) -> Fault {
    Fault::new(&[key], message)
}

impl Alert {
    pub(super) fn new(network: &Network, name: &Name, spec: &AlertSpec) -> Result<Self, Fault> {
        let node = spec
            .node
            .as_ref()
            .map(|node| network.id(node).ok_or_else(|| wrong("node", &network.no_such_node(node))));
        let (node, name) = (node.transpose()?, name.clone());
        let hold = spec.hold.as_ref().map_or(Ok(0), |hold| nanos("hold", &hold.0))?;
        let device_class = device_class(spec.device_class.as_deref().unwrap_or("problem"))?;
        let lasting = |subject, hold| {
            Ok(Self { name: name.clone(), subject, raise: 1.0, clear: 1.0, hold, device_class })
        };
        let given = spec.given.as_ref().map_or(&[][..], |given| &given.0);
        if let Some(changed) = spec.changed {
            takes_only(spec, &["changed", "node", "state", "given", "false_alarm_every"])?;
            let (node, state) = node
                .zip(spec.state.as_ref())
                .ok_or_else(|| wrong("changed", "needs a `node` and a `state`"))?;
            let state = network.state(node, &state.0).map_err(|why| wrong("state", &why))?;
            let row = network.learning_row(node, given).map_err(|why| wrong("changed", &why))?;
            return match spec.false_alarm_every.unwrap_or(1e6) {
                _ if network.count_per.is_some() => Err(wrong(
                    "changed",
                    "needs independent observations, which `count_per` does not give",
                )),
                every @ 100.0..=1e15 => {
                    lasting(Subject::Changed(node, state, row, changed, every), 0)
                }
                _ => Err(wrong(
                    "false_alarm_every",
                    "must be a number of observations from 100 to 1e15",
                )),
            };
        } else if spec.false_alarm_every.is_some() {
            return Err(wrong("false_alarm_every", "is for an alert with `changed`"));
        }
        match (spec.surprise_over, &spec.silent, &spec.stuck) {
            (Some(raise), ..) => {
                takes_only(spec, &["surprise_over", "clear", "hold"])?;
                match spec.clear.unwrap_or(raise - 0.2 * raise.abs()) {
                    _ if !(-1e9..1e9).contains(&raise) => {
                        Err(wrong("surprise_over", "must be a number such as 12"))
                    }
                    clear if clear <= raise => Ok(Self {
                        name,
                        subject: Subject::Surprise,
                        raise,
                        clear,
                        hold,
                        device_class,
                    }),
                    _ => Err(wrong("clear", "must be no more than `surprise_over`")),
                }
            }
            (_, Some(time), _) => {
                takes_only(spec, &["silent", "node"])?;
                lasting(Subject::Silent(node), nanos("silent", &time.0)?)
            }
            (.., Some(time)) => {
                takes_only(spec, &["stuck", "node"])?;
                let node = node.ok_or_else(|| wrong("stuck", "needs the `node` that may stick"))?;
                lasting(Subject::Stuck(node), nanos("stuck", &time.0)?)
            }
            (None, None, None) => {
                let (Some(node), Some(state), Some(raise)) = (node, &spec.state, spec.raise) else {
                    let message = "needs `node`, `state` and `raise`, or else `changed`, `surprise_over`, `silent` or `stuck`";
                    return Err(Fault::new(&[], message));
                };
                let state = network.state(node, &state.0).map_err(|why| wrong("state", &why))?;
                // With no gap between the two, a level that hovers would raise it again and again.
                let clear = spec.clear.unwrap_or(0.8 * raise);
                if !(0.0 < raise && raise <= 1.0) {
                    return Err(wrong("raise", "must be a probability over 0, such as 0.9"));
                }
                if !(0.0..=raise).contains(&clear) {
                    return Err(wrong("clear", "must be from 0 up to `raise`"));
                }
                let subject = match spec.rate_over {
                    None if given.is_empty() => Subject::Belief(node, state),
                    None => return Err(wrong("given", "is for an alert with `rate_over`")),
                    Some(rate) if 0.0 < rate && rate < 1.0 => {
                        let row = network
                            .learning_row(node, given)
                            .map_err(|why| wrong("rate_over", &why))?;
                        Subject::Rate(node, state, row, rate)
                    }
                    Some(_) => return Err(wrong("rate_over", "must be between 0 and 1")),
                };
                Ok(Self { name, subject, raise, clear, hold, device_class })
            }
        }
    }
}

/// Refuses any other key beside the first of `keys`.
fn takes_only(spec: &AlertSpec, keys: &[&str]) -> Result<(), Fault> {
    let given = [
        ("node", spec.node.is_some()),
        ("state", spec.state.is_some()),
        ("raise", spec.raise.is_some()),
        ("clear", spec.clear.is_some()),
        ("hold", spec.hold.is_some()),
        ("rate_over", spec.rate_over.is_some()),
        ("given", spec.given.is_some()),
        ("surprise_over", spec.surprise_over.is_some()),
        ("silent", spec.silent.is_some()),
        ("stuck", spec.stuck.is_some()),
    ];
    match given.into_iter().find(|(key, is_given)| *is_given && !keys.contains(key)) {
        Some((key, _)) => Err(wrong(key, &format!("is not for an alert with `{}`", keys[0]))),
        None => Ok(()),
    }
}

fn device_class(name: &str) -> Result<Option<&'static str>, Fault> {
    let known = || DEVICE_CLASSES.split(", ");
    let hint = || {
        nearest(name, known())
            .map_or(format!("it has {DEVICE_CLASSES}"), |near| format!("did you mean {near}?"))
    };
    let class = known().find(|class| *class == name).ok_or_else(|| {
        wrong("device_class", &format!("is not one of Home Assistant's; {}", hint()))
    })?;
    Ok(Some(class).filter(|class| *class != "none"))
}
