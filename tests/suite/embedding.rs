//! What a program that embeds the engine gets without the daemon.

use beliefd::engine::{Code, Engine, Evidence, Report};
use beliefd::formats::parse;

const DOOR: &str = "
nodes.door = { states = ['open', 'shut'], table = [0.5, 0.5], ttl = '10s' }
nodes.heat = { edges = [20], table = [0.5, 0.5] }";

#[test]
fn an_engine_that_was_never_given_the_time_goes_by_the_stamps() {
    let network = parse(DOOR).unwrap();
    let (door, heat) = (network.id("door").unwrap(), network.id("heat").unwrap());
    let (mut engine, mut evidence) = (Engine::new(network), Evidence::default());
    let spans = [evidence.state(door, 0).finish(), evidence.number(heat, 21.0).finish()];
    let mut open_after = |at: usize, seconds: Option<i64>| {
        let (mut event, mut report) = (evidence.event(spans[at]), Report::default());
        event.time = seconds.map(|seconds| (1_700_000_000 + seconds) * 1_000_000_000);
        let update = engine.apply(None, event, &mut report).map_err(|rejection| rejection.code)?;
        Ok(report.beliefs(update.beliefs).next().unwrap().1[0])
    };
    assert_eq!(open_after(0, None), Err(Code::BadTime));
    assert_eq!(open_after(0, Some(0)), Ok(1.0));
    assert_eq!(open_after(1, Some(9)), Ok(1.0));
    assert_eq!(open_after(1, Some(10)), Ok(0.5));
}

#[test]
fn sequence_numbers_and_retained_readings_are_the_engines_own() {
    let network = parse("nodes.heat.edges = [20]").unwrap();
    let heat = network.id("heat").unwrap();
    let (mut engine, mut evidence) = (Engine::new(network), Evidence::default());
    let (hot, mut report) = (evidence.number(heat, 20.0).finish(), Report::default());
    let duplicates = [(1, false), (1, false), (2, true), (3, false)].map(|(sequence, retained)| {
        let mut event = evidence.event(hot);
        (event.sequence, event.retained) = (Some(sequence), retained);
        engine.apply(Some("a"), event, &mut report).unwrap().duplicate
    });
    assert_eq!(duplicates, [false, true, false, false]);
    let update = engine.query(Some("a"), None, None, &mut report).unwrap();
    let (.., row) = report.estimates(update.estimates, engine.network()).next().unwrap();
    assert_eq!(Vec::from_iter(row.counts()), [1.0, 3.0]);
}

#[test]
fn the_past_can_be_asked_about() {
    let network = beliefd::formats::parse("nodes.door.states = ['open', 'shut']").unwrap();
    let (door, mut engine) = (network.id("door").unwrap(), Engine::new(network));
    let (mut evidence, mut report) = (Evidence::default(), Report::default());
    let at = |second: i64| (1_700_000_000 + second) * 1_000_000_000;
    for (second, state) in [(0, 0), (10, 1)] {
        let span = evidence.state(door, state).finish();
        let mut event = evidence.event(span);
        event.time = Some(at(second));
        engine.apply(None, event, &mut report).unwrap();
    }
    let beliefs = engine.query_at(None, None, at(5), &mut report).unwrap().beliefs;
    assert_eq!(report.beliefs(beliefs).next(), Some((door, &[1.0, 0.0][..])));
}
