//! The live page, in a real browser.

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::programs::eventually;
use crate::support::server::Server;
use crate::support::{Folder, command, tree};

const CHOSEN: &str = ".node.chosen";
const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const ESCAPE: &str = "\u{e00c}";
const DOWN: &str = "\u{e015}";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn it_follows_events_and_a_what_if_stays_on_the_page() {
    let server = Server::http("config/room.toml", &[]);
    let browser = Browser::open(&server.address);
    browser.expect(CHOSEN, &["occupied", "yes25.0%"]);
    browser.expect("#densities", &["Beta(2, 6)", "mean 25%", "MAP 16.7%", "95%: 3.7% to 57.9%"]);

    // 0.25 × 0.7 against 0.75 × 0.05.
    server.post(json!({"key": "hall", "motion": true}));
    browser.expect(CHOSEN, &["yes82.4%"]);
    browser.expect("#influences", &["motion = on", "+57.4"]);
    browser.expect(".message.lambda", &["λ from motion to occupied", "yes: 93.3%"]);
    assert_eq!(browser.texts(".message.pi").len(), 3);

    // The same times 0.4 against 0.15.
    let before = server.get("/estimates?key=hall").text;
    browser.click(".node:last-child .state");
    browser.expect(CHOSEN, &["yes92.6%"]);
    browser.expect(".message.lambda", &["λ from door"]);
    assert_eq!(server.get("/estimates?key=hall").text, before);
    browser.press(ESCAPE);
    browser.expect(CHOSEN, &["yes82.4%"]);

    // By keyboard: down to a sensor, into its first state, and try it.
    browser.click(".node.chosen .title");
    browser.press(DOWN);
    browser.expect("#node", &["light"]);
    browser.press(&[TAB, ENTER].concat());
    browser.expect(".state[aria-pressed=true]", &["dark", "100%"]);

    server.post(json!({"op": "add_node", "name": "sound", "spec": {"parents": ["occupied"], "states": ["a", "b"]}}));
    browser.expect(".node", &["sound", "50.0%"]);
    assert_eq!(browser.log(), json!([]));
    drop(server);
    browser.expect("#link", &["Not connected"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn it_finds_the_worst_of_many_keys_and_shows_names_as_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let folder = Folder::new();
    let model = crate::http::PUMP.replace("nodes.hot", &format!("nodes.'{MARKUP}'"));
    let model = model.replace("alerts.failing", &format!("alerts.'{MARKUP}'"));
    let token = folder.file("token", "0123456789abcdef");
    let server = Server::http(&folder.file("pump.toml", model), &["--token-file", &token]);
    let line = |n| json!({"key": if n == 70_000 { MARKUP.into() } else { format!("p{n}") }, MARKUP: n == 70_000});
    let events = String::from_iter((0..100_000).map(|n| format!("{}\n", line(n))));
    let header = [("authorization", "Bearer 0123456789abcdef")];
    crate::support::web::call(&format!("{}/events", server.address), &header, Some(&events));

    let browser = Browser::open(&server.address);
    browser.click("#login[open] #token");
    browser.press(&["0123456789abcdef", ENTER].concat());
    browser.expect("#keys tr:first-child", &[MARKUP, "90.0%"]);
    browser.expect("#keys-note", &["10 of 100,000"]);
    for selector in ["#key", "#alerts", "#influences", ".node .title"] {
        browser.expect(selector, &[MARKUP]);
    }
    assert_eq!(browser.texts("main img").len(), 0);
    browser.click("#by-belief");
    browser.expect("#keys tr:first-child", &["p0", "10.0%"]);
    browser.click("#keys button");
    browser.expect(CHOSEN, &["yes10.0%"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn it_draws_a_thousand_nodes_and_fits_a_phone_in_either_theme() {
    let folder = Folder::new();
    let server =
        Server::http(&folder.file("tree.json", tree(1000, |n| (n - 1) / 3, 0.9, &["n0"])), &[]);
    let browser = Browser::open(&server.address);
    server.post(json!({"n999": "yes"}));
    browser.click("#find");
    browser.press("n999");
    browser.expect(CHOSEN, &["n999", "yes100%"]);
    assert_eq!(browser.texts(".node").len(), 1000);

    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": true});
    browser.command(
        "/goog/cdp/execute",
        json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}),
    );
    eventually("it fits", || {
        (browser.evaluate("document.documentElement.scrollWidth") == 360).then_some(())
    });
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let first = background();
    browser.evaluate("document.getElementById('theme').click()");
    assert_ne!(background(), first);
    let elsewhere =
        "performance.getEntriesByType('resource').filter(e => !e.name.startsWith(origin))";
    assert_eq!((browser.evaluate(elsewhere), browser.log()), (json!([]), json!([])));
}

/// Waits until a node's card and the panel have the belief that `query` gives.
fn expect_as_queried(
    browser: &Browser,
    server: &Server,
    mut question: Value,
    node: &str,
    state: &str,
) {
    (question["op"], question["nodes"]) = (json!("query"), json!([node]));
    eventually("the page agrees with query", || {
        let belief = server.post(&question).json()["beliefs"][node][state].as_f64()?;
        let shown = format!("{:.1}%", 100.0 * belief);
        (browser.texts(CHOSEN)[0].contains(&format!("{state}{shown}"))
            && browser.texts("#belief") == [shown])
        .then_some(())
    });
}

fn open(model: &str, events: &[Value], address: &str) -> (Folder, Server, Browser) {
    let folder = Folder::new();
    let server = Server::http(&folder.file("model.toml", model), &[]);
    events.iter().for_each(|event| _ = server.post(event));
    let browser = Browser::open(&format!("{}/#{address}", server.address));
    browser.expect(CHOSEN, &[]);
    (folder, server, browser)
}

const HEART: &str = r#"
nodes.rate = { states = ["low", "mid", "high"], table = [0.2, 0.5, 0.3] }
nodes.pulse = { parents = ["rate"], states = ["a", "b"], table = { low = [0.9, 0.1], mid = [0.5, 0.5], high = [0.4, 0.6] } }
nodes.beep = { parents = ["rate"], states = ["on", "off"], table = { low = [0, 1], mid = [0.5, 0.5], high = [0.5, 0.5] } }
nodes.gauge = { edges = [10, 20], noise = 2, table = [0.4, 0.3, 0.3] }
"#;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn three_states_noise_and_a_what_if_show_what_query_says() {
    let events = [json!({"key": "k", "pulse": "a", "gauge": 9})];
    let (_folder, server, browser) = open(HEART, &events, "key=k&node=rate&state=high");
    expect_as_queried(&browser, &server, json!({"key": "k"}), "rate", "high");
    // From 0.3 to 0.12 / 0.55.
    browser.expect("#influences li", &["pulse = a", "−8.2"]);
    browser.evaluate("location.hash = 'key=k&node=gauge'");
    browser.expect("#node", &["gauge"]);
    expect_as_queried(&browser, &server, json!({"key": "k"}), "gauge", "<10");
    assert_ne!(browser.texts("#belief"), ["100%"]);

    server.post(json!({"key": "k", "beep": "on"}));
    browser.evaluate("location.hash = 'key=k&node=pulse'");
    browser.expect(".observed", &["on"]);
    browser.click("[title='What if pulse were b?']");
    browser.click("[title='What if rate were low?']");
    browser.expect("#trial", &["pulse = b", "rate = low"]);
    eventually("withdrawn readings lose their dots", || {
        (browser.texts(".observed").len() == 1).then_some(())
    });
    browser.expect("#supposed", &["what-if", "100%"]);
    assert_eq!(browser.texts("#belief.tried"), ["0%"]);
    browser.press(ESCAPE);

    browser.evaluate("location.hash = 'key=typo&node=rate'");
    browser.expect("#notice", &["never seen"]);
    browser.evaluate("history.back()");
    browser.expect("#node", &["pulse"]);
    assert_eq!(
        (browser.evaluate("document.title"), browser.log()),
        (json!("k · pulse · model · beliefd"), json!([]))
    );
}

const STAY: &str = r#"
readings = "per_event"
nodes.occupied = { states = ["yes", "no"], table = [0.1, 0.9], label = true, dwell = "1s" }
nodes.motion = { parents = ["occupied"], states = ["on", "off"], counts = { yes = [90, 10], no = [1, 99] } }
alerts.busy = { node = "occupied", state = "yes", raise = 0.8 }
"#;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_reading_keeps_its_sign_as_a_belief_relaxes_and_a_tooltip_follows_the_tables() {
    let (_folder, server, browser) = open(STAY, &[], "");
    browser.expect("#notice", &["No events yet", "priors", "curl"]);
    server.post(json!({"key": "k", "motion": "on"}));
    browser.expect(".message.lambda", &["yes: 98.9%"]);
    browser.expect(CHOSEN, &["yes10."]);
    expect_as_queried(&browser, &server, json!({"key": "k"}), "occupied", "yes");
    browser.expect("#influences li", &["motion = on", "+80.9"]);
    // A late label changes a row, and no reading.
    let at = server.get("/history?key=k").json()["history"][0]["time"].as_f64().unwrap() + 0.001;
    server.post(json!({"op": "label", "key": "k", "at": at, "readings": {"occupied": "no"}}));
    eventually("the tooltip changes", || {
        browser
            .texts(".message.lambda title")
            .iter()
            .all(|text| !text.contains("98.9%"))
            .then_some(())
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_past_moment_is_shown_and_can_be_labelled_and_unlabelled() {
    let event = |late: u64, motion: &str| json!({"key": "k", "time": 1_700_000_000 + late, "motion": motion});
    let (_folder, server, browser) =
        open(STAY, &[event(0, "off"), event(600, "on"), event(1800, "off")], "key=k");
    browser.expect("#history .alert.raised", &["busy raised"]);
    browser.expect("#history text", &["2023"]);
    let dotted = browser.evaluate("document.querySelector('#history .carried').getTotalLength()");
    assert!(dotted.as_f64() > Some(250.0), "nearly all of the time had no events: {dotted}");
    browser.click("#history .alert.raised");
    browser.expect("#trial", &["As it was"]);
    expect_as_queried(
        &browser,
        &server,
        json!({"key": "k", "at": 1_700_000_600}),
        "occupied",
        "yes",
    );
    browser.expect("#influences", &["motion = on"]);

    let count = || {
        server.get("/estimates?key=k&nodes=motion").json()["estimates"][0]["counts"]["on"].take()
    };
    for (answer, wanted) in [("no", 90), ("yes", 91)] {
        browser.click("#labels button");
        browser.click(&format!("#confirm[open] [value={answer}]"));
        eventually("the count is right", || (count() == wanted).then_some(()));
    }
    browser.click("#labels .given button");
    browser.click("#confirm[open] [value=yes]");
    eventually("it is taken back", || (count() == 90).then_some(()));
    assert_eq!(browser.log(), json!([]));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_server_that_hangs_dims_the_page_and_no_figure_stands_under_another_name() {
    let (_folder, server, browser) = open(HEART, &[json!({"key": "k", "pulse": "a"})], "key=k");
    browser.expect("#influences", &["pulse = a"]);
    server.signal(rustix::process::Signal::STOP);
    browser.expect("#stale", &["s old"]);
    eventually("all is dimmed", || (browser.texts(".panel.stale").len() == 4).then_some(()));
    assert_ne!(browser.texts("#link"), ["Live"]);
    browser.click(".node:last-child .title");
    assert_eq!(browser.texts("#belief, #influences"), ["", ""]);
    server.signal(rustix::process::Signal::CONT);
    eventually("all is live", || browser.texts(".stale").is_empty().then_some(()));

    browser.evaluate("void (window.fetch = (real => (path, ...rest) => path.startsWith('alerts') ? Promise.reject(new Error('broken')) : real(path, ...rest))(fetch))");
    browser.expect("#alerting.stale", &[]);
    browser.expect("#stale", &["broken"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_worst_alert_comes_first_all_can_be_reached_and_rows_hold_still() {
    let model = "nodes.other.states = ['a', 'b']\nnodes.hot = { states = ['yes', 'no'], table = [0.5, 0.5] }\n\
alerts.first = { node = 'other', state = 'a', raise = 0.99 }\nalerts.heat = { node = 'hot', state = 'yes', raise = 0.6 }";
    let events = Vec::from_iter(
        (0..150).map(|n| json!({"key": format!("K{n}"), "hot": [700 + n, 300 - n]})),
    );
    let (_folder, server, browser) = open(model, &events, "");
    browser.expect("#alerts li:first-child", &["K149", "84.9%"]);
    browser.click("#alerts button");
    browser.expect("#node", &["hot"]);
    server.post(json!({"key": "K3", "hot": "yes"}));
    browser.expect("#keys tr:first-child", &["K3"]);
    browser.expect("#alerts li:first-child", &["K149"]);
    browser.click("#later");
    browser.expect("#alerts-note", &["101 to 150 of 150"]);
    browser.expect("#alerts li:last-child", &["K0"]);
    browser.click("#filter");
    browser.press(&[" k1 ", ENTER].concat());
    eventually("the exact match opens", || (browser.texts("#key") == ["K1"]).then_some(()));
    let keys = server.get("/keys?order=key&limit=3").json()["keys"].take();
    assert_eq!([&keys[1]["key"], &keys[2]["key"]], ["K1", "K2"]);
}

#[test]
fn the_demo_serves_the_page_and_feeds_itself() {
    let server = Server::spawn(&mut command(&["demo", "--http", "127.0.0.1:0", "--keys", "5"]));
    assert!(server.get("/").text.contains("<title>beliefd"));
    eventually("all keys come up", || (server.get("/keys").json()["total"] == 5).then_some(()));
    assert!(server.get("/keys?by=surprise").json()["keys"][0]["surprise"].is_number());
    server.stop();
}
