//! `beliefd check`

use serde_json::json;

use crate::support::{Folder, assert_has, beliefd, tree};

fn check(model: impl ToString) -> String {
    let folder = Folder::new();
    let run = beliefd(&["check", &folder.file("model", model)], "");
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.stdout
}

#[test]
fn draws_the_tree_and_says_what_learns() {
    let text = check(include_str!("../../config/cat.toml"));
    assert_has(&text, &["\ncat [yes, no]  learns\n├─ fur", "\n└─ eyes", "\n   └─ size_difference"]);
    assert_has(&text, &["replaces that node's last one", "inferred", "11 learning rows"]);
    assert!(!text.contains("warning"));
}

#[test]
fn warns_of_a_sensor_that_tells_nothing() {
    let text = check(tree(2, |_| 0, 0.5, &["n0"]));
    assert_has(&text, &["\"n1\" has the same row", "tells nothing", "nothing will be learned"]);
}

#[test]
fn says_which_reading_a_zero_makes_decisive() {
    let mut model = tree(2, |_| 0, 0.8, &["n0"]);
    model["nodes"]["n1"]["table"]["no"] = json!([0, 1]);
    assert_has(
        &check(model),
        &[r#"the reading "n1" = "yes" pins the belief in "n0" = "yes" at 1"#],
    );
}

#[test]
fn a_large_model_is_summarised() {
    let text = check(tree(5000, |node| node - 1, 0.5, &["n0"]));
    assert_has(&text, &["5000 nodes", "more nodes", "more warnings"]);
    assert!(text.lines().count() < 500);
}

#[test]
fn an_alert_that_a_sensor_with_children_can_raise_is_in_reach() {
    let model = |how: &str| {
        format!(
        "nodes.fault = {{ states = ['yes', 'no'], table = [0.5, 0.5], label = true }}
        nodes.heat = {{ parents = ['fault'], states = ['low', 'high'], {how} table = {{ yes = [0.01, 0.99], no = [0.99, 0.01] }} }}
        nodes.fan = {{ parents = ['heat'], states = ['on', 'off'], table = {{ low = [0.4, 0.6], high = [0.6, 0.4] }} }}
        alerts.hot = {{ node = 'fault', state = 'yes', raise = 0.9 }}"
    )
    };
    let warns = |how| {
        let folder = Folder::new();
        let finished = beliefd(&["check", &folder.file("model.toml", model(how))], "");
        (finished.stdout + &finished.stderr).contains("can raise the alert")
    };
    assert_eq!(["", "edges = [50],"].map(warns), [true, false]);
}
