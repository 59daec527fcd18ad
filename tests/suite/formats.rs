//! Other tools' files: worked examples, refusals, round trips and mutations.

use beliefd::formats::{self, Format, ModelError, Source};
use beliefd::network::{Family, ModelSpec, Network};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::mutants::mutants;
use crate::support::{Folder, assert_close, assert_has, beliefd};

const FORMATS: [(&str, Format); 4] =
    [("bif", Format::Bif), ("xml", Format::Xmlbif), ("net", Format::Net), ("xdsl", Format::Xdsl)];

/// The table of `c` given `a` and `b` in every example. No other order gives the same numbers.
const WORKED: [f64; 12] = [0.1, 0.9, 0.2, 0.8, 0.3, 0.7, 0.4, 0.6, 0.5, 0.5, 1.0, 0.0];

const BIF: &str = r#"network "x" { property url = http://example.org/x; } // a {comment
variable a { type discrete[2] { "Left/Right" "n o" }; property "a; b}"; }
variable b { type discrete [ 3 ] { <5, 12+, >=7.5 }; } /* "é */
variable c { type discrete [ 2 ] { (0_5], very high }; }
probability ( a ) { table 0 0; }
probability ( b ) { table .33, .33, .33; }
probability ( c | a, b ) { ("n o", >=7.5) 1, 0; default 0.5 0.5;
  (Left/Right 12+) 0.2 0.8; ("n o" <5) 0.4, 0.6;
  (Left/Right, <5) 1e-1, 0.9; (Left/Right, >=7.5) 0.3, 0.7; }
"#;

const XMLBIF: &str = r#"<?xml version="1.0"?><!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
<BIF VERSION="0.3"><NETWORK><VARIABLE TYPE="nature"><NAME>a</NAME><OUTCOME>&lt;5</OUTCOME>
<OUTCOME><![CDATA[>5]]></OUTCOME></VARIABLE>
<variable><name> b </name><value>x</value><value>y</value><value>z</value></variable>
<VARIABLE><NAME>c</NAME><OUTCOME>é</OUTCOME><OUTCOME>n</OUTCOME></VARIABLE>
<DEFINITION><FOR>a</FOR><TABLE>0.4 0.6</TABLE></DEFINITION>
<PROBABILITY><FOR>b</FOR><TABLE>0.2 0.3 0.5</TABLE></PROBABILITY>
<DEFINITION><FOR>c</FOR><GIVEN>a</GIVEN><GIVEN>b</GIVEN>
<TABLE>.1 .9 .2 .8 .3 .7 <!-- a = >5 --> .4 .6 .5 .5 1 0</TABLE></DEFINITION></NETWORK></BIF>
"#;

const NET: &str = r#"class x { inputs = (); HR_Desc = "50% \"sure\" }"; % a "comment
discrete node a { states = ("" ""); subtype = number; state_values = (1 2.5); }
node b { states = ("" "" ""); subtype = interval; state_values = (0 1 2 infinity); }
node c { states = (>=5 "n o"); }
potential (b) { }
potential (c | a b) { data = (((.1 .9) (.2 .8) (.3 .7)) % a = 1
  ((.4 .6) (.5 .5) (1 0))); } }
"#;

const XDSL: &str = r#"<?xml version="1.0" encoding="ISO-8859-1"?><smile id="x"><nodes>
<cpt id="a"><state id="p"/><state id="q"/><probabilities>0.4 0.6</probabilities></cpt>
<deterministic id="b"><state id="x"/><state id="y"/><state id="z"/><parents>a</parents>
<resultingstates>z x</resultingstates></deterministic>
<cpt id="c"><state id="é"/><state id="n"/><parents>a b</parents>
<probabilities>.1 .9 .2 .8 .3 .7 .4 .6 .5 .5 1 0</probabilities></cpt>
<noisymax id="d"><state id="on"/><state id="off"/><parents>a b</parents>
<strengths>1 0 2 0 1</strengths><parameters>.5 .5 0 1 .8 .2 .6 .4 0 1 .1 .9</parameters></noisymax>
</nodes><extensions><genie><submodel id="s"><node id="c"><name>Other</name></node></submodel>
</genie></extensions></smile>
"#;

const EXAMPLES: [(&str, &str); 4] = [("BIF", BIF), ("xml", XMLBIF), ("Net", NET), ("xdsl", XDSL)];

fn read(extension: &str, text: &str) -> Result<Network, ModelError> {
    let source = Source::new(format!("m.{extension}"), text);
    source.network(&source.spec()?)
}

fn spec(model: &Value) -> ModelSpec {
    Source::new("model", &model.to_string()).spec().unwrap()
}

fn states(network: &Network, node: &str) -> Vec<String> {
    network[network.id(node).unwrap()].domain.states().iter().map(|s| s.to_string()).collect()
}

#[track_caller]
fn assert_table(network: &Network, node: &str, want: &[f64]) {
    let got = network.priors(network.id(node).unwrap());
    assert_eq!(got.len(), want.len());
    got.iter().zip(want).for_each(|(&got, &want)| assert_close(got, want, 1e-12 * want));
}

#[test]
fn every_format_gives_the_worked_table_and_leaves_it_fixed() {
    for (extension, text) in EXAMPLES {
        let network = read(extension, text).unwrap();
        assert_table(&network, "c", &WORKED);
        assert_eq!(network.learning_cells(), 0);
    }
}

#[test]
fn states_keep_their_spelling_or_take_their_values() {
    let (bif, net) = (read("bif", BIF).unwrap(), read("net", NET).unwrap());
    assert_eq!(states(&bif, "b"), ["<5", "12+", ">=7.5"]);
    assert_eq!(states(&bif, "c"), ["(0_5]", "very high"]);
    assert_eq!(states(&net, "a"), ["1", "2.5"]);
    assert_eq!(states(&net, "b"), ["0..1", "1..2", "2..infinity"]);
    assert_eq!(states(&read("bifxml", XMLBIF).unwrap(), "a"), ["<5", ">5"]);
    for network in [bif, net] {
        assert_table(&network, "a", &[0.5; 2]);
        assert_table(&network, "b", &[1.0 / 3.0; 3]);
    }
}

#[test]
fn a_flat_table_in_bif_or_old_xmlbif_has_the_child_slowest() {
    let columns = ".1 .2 .3 .4 .5 1 .9 .8 .7 .6 .5 0";
    let start = BIF.split("probability ( c").next().unwrap();
    let bif = format!("{start} probability (\"c\" \"a\" \"b\") {{ table {columns}; }}");
    assert_table(&read("bif", &bif).unwrap(), "c", &WORKED);
    let old = XMLBIF.replace("DEFINITION", "PROBABILITY");
    assert_table(&read("xml", &old).unwrap(), "c", &WORKED);
    let old = old.replace(".1 .9 .2 .8 .3 .7 <!-- a = >5 --> .4 .6 .5 .5 1 0", columns);
    assert_table(&read("xml", &old).unwrap(), "c", &WORKED);
}

#[test]
fn experience_becomes_strength() {
    let with =
        |counts| read("net", &NET.replace("0)));", &format!("0))); experience = {counts};")));
    let network = with("((10 20 0) (-1 4 2))").unwrap();
    assert_table(&network, "c", &[1.0, 9.0, 4.0, 16.0, 3e14, 7e14, 4e14, 6e14, 2.0, 2.0, 2.0, 0.0]);
    assert_eq!(with("((-1 0 -1) (0 0 -1))").unwrap().learning_cells(), 0);
}

#[test]
fn deterministic_and_noisy_nodes_give_their_tables() {
    let network = read("xdsl", XDSL).unwrap().with_full_tables().unwrap();
    assert_table(&network, "b", &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    // The leak spares 0.9, a = q spares 0.5, b = x spares 0.4 and b = z spares 0.2.
    let off = [0.36, 0.9, 0.18, 0.18, 0.45, 0.09];
    assert_table(&network, "d", off.map(|off| [1.0 - off, off]).as_flattened());
}

#[test]
fn xdsl_from_agrum_has_the_first_parent_fastest() {
    let nodes = XDSL.split("<noisymax").next().unwrap();
    for (app, parents) in [("aGrUM 3.3.1", "b a"), ("GeNIe 4.1", "a b")] {
        let end = format!("</nodes><extensions><genie app='{app}'/></extensions></smile>");
        let text = nodes.replace(">a b<", &format!(">{parents}<")) + &end;
        let network = read("xdsl", &text).unwrap();
        assert_table(&network, "c", &WORKED);
        assert_eq!(network[network.id("c").unwrap()].parents[0], network.id("a").unwrap());
    }
}

#[test]
fn latin_1_is_read_where_it_is_declared_or_in_no_name() {
    let folder = Folder::new();
    let export = |name, text: &str| {
        std::fs::write(folder.path(name), Vec::from_iter(text.chars().map(|c| c as u8))).unwrap();
        beliefd(&["export", &folder.path(name)], "")
    };
    assert_has(&export("m.xdsl", XDSL).stdout, &["\"é\""]);
    assert_eq!(export("m.bif", BIF).status, 0);
    assert_has(&export("m.net", &NET.replace("n o", "é")).stderr, &["m.net:4:", "UTF-8"]);
}

#[test]
fn refusals_name_their_line() {
    for (example, from, to, line, words) in [
        (0, "discrete [ 3 ]", "continuous", 3, "\"b\": continuous"),
        (0, "[ 3 ]", "[ 4 ]", 3, "needs 4 states"),
        (0, "0.2 0.8", "0.2 0.3", 8, "sums to 0.5"),
        (0, "Right 12+", "Right 13", 8, "\"13\""),
        (0, "Right 12+", "Right <5", 9, "twice"),
        (0, "default 0.5 0.5;", "", 7, "no row for (\"n o\", \"12+\")"),
        (0, "probability ( a ) { table 0 0; }", "", 2, "no table"),
        (0, "( a ) { table", "( a | c ) { default", 5, "cycle"),
        (1, "nature", "utility", 2, "\"a\": utility"),
        (1, "<GIVEN>b", "<GIVEN>e", 8, "no node is named"),
        (1, "0.4 0.6", "0.4 0.9", 6, "sums to 1.3"),
        (2, "discrete node a", "continuous node a", 2, "\"a\": continuous"),
        (2, "node c", "decision c", 4, "\"c\": decision"),
        (2, "{ }", "{ model_data = (Normal (0, 1)); }", 5, "expressions"),
        (2, "{ }", "{ x = 1 data = (1 0 0); }", 5, "`;`"),
        (2, "(1 0)", "", 6, "needs 12 probabilities"),
        (3, "deterministic", "equation", 3, "\"b\": equation"),
        (3, "1 0 2 0 1", "1 0 2 0 0", 7, "strengths"),
        (3, ".8 .2 .6", ".8 .8 .6", 7, "sums to 1.6"),
    ] {
        let (extension, text) = EXAMPLES[example];
        let error = read(extension, &text.replace(from, to)).unwrap_err().to_string();
        assert_has(&error, &[&format!("m.{extension}:{line}:"), words]);
    }
}

#[test]
fn size_and_depth_are_bounded() {
    for (parents, states, words) in [(40, "\"y\" \"n\"", "too large"), (9000, "\"y\"", "parents")] {
        let nodes =
            String::from_iter((0..=parents).map(|n| format!("node n{n} {{states=({states});}}\n")));
        let list = String::from_iter((1..=parents).map(|n| format!(" n{n}")));
        let error = read("net", &format!("{nodes}potential (n0 |{list}) {{}}")).unwrap_err();
        assert_has(&error.to_string(), &[words]);
    }
    for (extension, _) in FORMATS {
        for opening in ["<a>", "class a {", "("] {
            assert!(read(extension, &opening.repeat(50_000)).is_err());
        }
    }
}

/// Up to six nodes with up to three parents each, whose names and states are drawn from `names`.
fn random_model(rng: &mut Rng, names: &[&str]) -> Value {
    fn rows(rng: &mut Rng, parents: &[&(&str, Vec<&str>)], width: usize) -> Value {
        match parents.split_first() {
            None => (0..width).map(|_| 10_f64.powf(rng.f64() * 12.0 - 9.0)).collect(),
            Some(((_, states), rest)) => {
                states.iter().map(|&s| (s, rows(rng, rest, width))).collect()
            }
        }
    }
    let (mut nodes, mut earlier) = (json!({}), Vec::new());
    for &name in rng.choose_multiple(names, 6) {
        let (width, parents) = (rng.usize(2..5), rng.usize(..4));
        let states = rng.choose_multiple(names.iter().copied(), width);
        let mut parents = rng.choose_multiple(&earlier, parents);
        rng.shuffle(&mut parents);
        let counts = rows(rng, &parents, width);
        let parents = Vec::from_iter(parents.iter().map(|parent| parent.0));
        nodes[name] = json!({"states": states, "parents": parents, "counts": counts});
        earlier.push((name, states));
    }
    json!({"nodes": nodes})
}

#[test]
fn tables_survive_a_round_trip_whatever_the_names() {
    let plain = ["a", "b", "c_1", "D", "e", "yes", "no"];
    let odd = [
        "a b", "a_b", "A_B", "<5", "lt_5", "\"", "\\", "é", "ü", " x", "\n\0", "table", "table1",
        "node", "1e5", "-1", "0", "};", "]]>&amp;", "//", "%", "(,|)",
    ];
    for seed in 0..60 {
        let names = if seed % 3 == 0 { &plain[..] } else { &odd };
        let spec = spec(&random_model(&mut Rng::with_seed(seed), names));
        let before = Network::new(&spec).unwrap();
        for (extension, format) in FORMATS {
            let after = read(extension, &formats::write(&spec, format).unwrap()).unwrap();
            for id in before.ids() {
                let (old, new) = (&before[id], &after[id]);
                assert_eq!(old.parents, new.parents);
                assert!(
                    names == odd
                        || (&old.name, old.domain.states()) == (&new.name, new.domain.states())
                );
                for row in (0..old.rows()).map(|row| (before.prior(id, row), after.prior(id, row)))
                {
                    let total = if format == Format::Net { 1.0 } else { row.0.iter().sum() };
                    row.0
                        .iter()
                        .zip(row.1)
                        .for_each(|(a, b)| assert_close(a / total / b, 1.0, 1e-12));
                }
            }
        }
    }
}

#[test]
fn only_xdsl_takes_fifty_causes() {
    let (mut nodes, mut causes) = (json!({}), json!({}));
    for cause in 0..50 {
        nodes[format!("c{cause}")] = json!({"states": ["no", "yes"], "table": [0.9, 0.1]});
        causes[format!("c{cause}")] = json!({"yes": 0.25});
    }
    nodes["alarm"] = json!({"states": ["no", "yes"], "causes": causes, "leak": 0.125});
    let table = json!({"no": [0.1, 0.9], "yes": [0.7, 0.3]});
    nodes["call"] = json!({"states": ["yes", "no"], "parents": ["alarm"], "table": table});
    let spec = spec(&json!({"nodes": nodes}));
    assert_has(&formats::write(&spec, Format::Bif).unwrap_err().to_string(), &["alarm", "causes"]);
    let network = read("xdsl", &formats::write(&spec, Format::Xdsl).unwrap()).unwrap();
    let Family::NoisyMax(noisy) = &network[network.id("alarm").unwrap()].family else { panic!() };
    assert_eq!(states(&network, "alarm"), ["yes", "no"]);
    assert_eq!(noisy.leak, [0.125, 0.875]);
    assert_eq!(noisy.effects[49], [[0.0, 1.0], [0.25, 0.75]]);
    assert_table(&network, "call", &[0.7, 0.3, 0.1, 0.9]);
}

#[test]
fn export_writes_what_was_learned_and_warns_of_what_is_lost() {
    let folder = Folder::new();
    let model =
        folder.file("m.toml", "[nodes.'a \"b']\nedges = [5]\ncounts = [1, 2]\nlabel = true");
    let state = folder.path("state");
    assert_eq!(beliefd(&["run", &model, "--state", &state], r#"{"a \"b": 9}"#).status, 0);
    let export = |format| beliefd(&["export", &model, "--state", &state, "--format", format], "");
    assert_has(&export("net").stdout, &["\"<5\"", "data = (0.25 0.75)", "experience = (4.0)"]);
    assert_has(&export("bif").stderr, &["`edges`", "`label`", "strength", "\"lt_5\"", "\"a__b\""]);
    assert_has(&export("dot").stdout, &[r#"n0 [label="a \"b\n<5, >=5"]"#]);
}

#[test]
fn a_mangled_file_is_read_or_refused_at_a_line() {
    for (extension, example) in EXAMPLES {
        for text in mutants(example.as_bytes(), 1500) {
            if let Err(error) = read(extension, &String::from_utf8_lossy(&text)) {
                assert_has(&error.to_string(), &[&format!("--> m.{extension}:")]);
            }
        }
    }
}

#[test]
fn hugin_rows_are_scaled_and_short_comments_are_passed_over() {
    let class =
        "class c { node a { states = (\"x\" \"y\"); } potential (a) { data = ( 10 90 ); } }";
    assert_table(&read("oobn", class).unwrap(), "a", &[0.1, 0.9]);
    let xml = "<BIF><NETWORK><!- Variables -><VARIABLE><NAME>a</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>\
<DEFINITION><FOR>a</FOR><!- a | -><TABLE>0.1 0.9</TABLE></DEFINITION></NETWORK></BIF>";
    assert_table(&read("xml", xml).unwrap(), "a", &[0.1, 0.9]);
}
